"""The rows for `scipy.special`."""

from tests.functions.table import each, positive, rows, unit, z

each("sp.special.$(a)", "gamma rgamma gammasgn erfi erfcx dawsn wofz ndtr log_ndtr fresnel", (3,))
each("sp.special.$(a)", "expm1 exp2 exp10 cbrt cosm1 sindg cosdg tandg cotdg round log_expit softplus sinc", (2,))
each("sp.special.$(a)", "exprel wrightomega j0 j1 i0 i1 i0e i1e airy expi sici shichi", (2,))
each(
    "sp.special.$(a)",
    "loggamma erfinv erfcinv ndtri log1p entr exp1 spence y0 y1 k0 k1 k0e k1e factorial lambertw",
    unit(2),
)
each("sp.special.$(a)", "ellipk ellipkm1 ellipe zeta zetac", unit(2))
each("sp.special.$(a)", "erf erfcx dawsn wofz log_ndtr exp1 spence lambertw sici", z(2))
each("sp.special.$(a, b)", "poch binom beta betaln xlog1py rel_entr kl_div powm1 elliprc agm", positive(2, 1), unit(2))
each("sp.special.$(a, b)", "gammainc gammaincc gammaincinv gammainccinv chdtr chdtrc chdtri", positive(2) + 1, unit(2))
each("sp.special.$(a, b)", "stdtr stdtrit owens_t huber pseudo_huber ellipkinc ellipeinc ellipj", positive(2), unit(2))
each("sp.special.$(a, b)", "boxcox boxcox1p inv_boxcox inv_boxcox1p", positive(2), unit(2))
each("sp.special.$(a + 2, b)", "zeta comb perm", positive(2), unit(2))
_three = positive(2) + 0.5, positive(1, seed=1) + 0.5, unit(2)
each("sp.special.$(a, b, c)", "betainc betaincc betaincinv betainccinv gdtr gdtrc gdtrix fdtr fdtrc fdtri", *_three)
each("sp.special.$(a, b, c)", "elliprf elliprd elliprg voigt_profile radian", *_three)
rows("sp.special.elliprj(a, b, c, a + b)", *_three)
each("sp.special.$(2, a)", "polygamma pdtr pdtrc pdtri expn yn kn hyp0f1", unit(2))
each("sp.special.$(2, np.int64(5), a)", "bdtr bdtrc bdtri nbdtr nbdtrc nbdtri hyp1f1 hyperu", unit(2))
each(
    "sp.special.$(1.5, a)",
    "jv yv iv kv jve yve ive kve hankel1 hankel2 hankel1e hankel2e struve modstruve",
    positive(2),
)
each("sp.special.$(1.5, a, 2)", "jvp yvp ivp kvp h1vp h2vp", positive(2) + 1)
each("sp.special.spherical_$n([0, 2], a)", "j y i k", positive(2) + 1)
each("sp.special.eval_$([0, 3], a)", "legendre chebyt chebyu chebyc chebys hermite hermitenorm laguerre", (2,))
each("sp.special.eval_sh_$(3, a)", "legendre chebyt chebyu", (2,))
each("sp.special.eval_$(3, 1.5, a)", "genlaguerre gegenbauer", (2,))
each("sp.special.eval_$(3, 1.5, 0.5, a)", "jacobi sh_jacobi", (2,))
rows("sp.special.hyp2f1(0.5, 1.5, 2.5, a); sp.special.ndtri_exp(-a); sp.special.multigammaln(a + 1, 3)", unit(2))
rows("sp.special.spherical_jn(1, a, derivative=True); sp.special.elliprc(a, -a * a)", unit(2))
rows("sp.special.jv(np.array([[0], [1]]), a); sp.special.kve(1, a)", z(2))
each("sp.special.$(a)", "logsumexp softmax log_softmax", (2, 3))
each("sp.special.$(a, axis=(0, 2))", "logsumexp softmax log_softmax", (2, 2, 2))
rows("sp.special.logsumexp(a, 1, b, keepdims=True); sp.special.logsumexp(a, b=-b, return_sign=True)", (2, 3), unit(3))
rows("sp.special.logsumexp(a, 0)", z(3))
