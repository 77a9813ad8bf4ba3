"""The rows for `scipy.fft`."""

from tests.functions.table import each, positive, rows, z

each("sp.fft.$(a, 4, 0, 'ortho')", "fft ifft irfft hfft", z(3, 2))
each("sp.fft.$(a)", "rfft ihfft rfft2 ihfft2 fftshift ifftshift dctn idctn", (2, 3))
each("sp.fft.$(a)", "fft2 ifft2 irfft2 hfft2", z(2, 3))
each("sp.fft.$(a, (3, 3), (1, 0), 'forward')", "fftn ifftn irfftn hfftn", z(2, 2))
each("sp.fft.$(a, s=(-1, 2))", "rfftn ihfftn dstn idstn", (1, 2, 3))
each("sp.fft.dct(a, $, axis=0); sp.fft.dst(a, $, 4)", "1 2 3 4", (3, 2))
rows("sp.fft.idct(a, 1, norm='ortho')", z(3))
rows("sp.fft.idst(a, 3, norm='ortho', orthogonalize=False)", (3,))
each("sp.fft.$(a, 0.3, 0.5, 0.1, 0.2)", "fht ifht", (2, 4))
each("sp.fft.$(4, a)", "fftfreq rfftfreq", positive())
