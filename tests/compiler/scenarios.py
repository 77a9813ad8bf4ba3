"""Scripts that define `f`, and after `=>` a change that gives `f` another value. Each runs as a module of its own."""

PRELUDE = """
import abc, argparse, array, collections, contextlib, contextvars, copy, dataclasses, enum, functools, itertools
import logging, math, operator, os, pathlib, random, sys, threading, time, types, typing, warnings, weakref
import numpy as np
import kaiten as kt
import kaiten.functions as F
from kaiten import nn
class Box:
    def __init__(self, **entries): vars(self).update(entries)
"""


def parse(text):
    blocks = (block.partition("\n") for block in text.split("\n# ")[1:])
    return {name: tuple(part.strip() for part in script.split("=>")) for name, _, script in blocks}


# These are replayed, with no warning, and follow the change.
FOLLOWED = parse(r"""
# a renamed key
mode = {"l1": True}; f = lambda x: x * (2 if "l1" in mode else 3) => mode.update(l2=mode.pop("l1"))
# the order of keys
d = {"a": 1, "bb": 1}; f = lambda x: x * len(next(iter(d))) => d["a"] = d.pop("a")
# the order of an OrderedDict
d = collections.OrderedDict(a=1, b=2); f = lambda x: x * [*d.values()][0] => d.move_to_end("a")
# an item that moves to the next list
pair = [1, 2], [3]; f = lambda x: x * len(pair[0]) => pair[1].insert(0, pair[0].pop())
# an empty list that fills
extra = []; f = lambda x: x + sum(extra) => extra.append(2)
# a set
s = {1}; f = lambda x: x * max(s) => s.add(7)
# a deque
q = collections.deque([1, 2]); f = lambda x: x * q[0] => q.rotate()
# a mutable key
d = {Box(k=2): 0}; f = lambda x: x * [*d][0].k => [*d][0].k = 3
# a UserDict
d = collections.UserDict(a=2.0); f = lambda x: x * d["a"] => d.update(a=5.0)
# a ChainMap
top = {}; d = collections.ChainMap(top, {"a": 2}); f = lambda x: x * d["a"] => top["a"] = 3
# a Counter
d = collections.Counter("aab"); f = lambda x: x * d["a"] => d.update("a")
# a default factory
d = collections.defaultdict(int); f = lambda x: x + d.default_factory() => d.default_factory = lambda: 4
# a read-only proxy
d = {"a": 2}; proxy = types.MappingProxyType(d); f = lambda x: x * proxy["a"] => d["a"] = 3
# a view of a dict
d = {"a": 2}; view = d.values(); f = lambda x: x * sum(view) => d["b"] = 3
# a bound method of a dict
d = {"a": 2}; get = d.get; f = lambda x: x * get("a") => d["a"] = 3
# a dict with attributes
class Options(dict): __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__
o = Options(a=2); f = lambda x: x * o.a => o.a = 3
# vars
args = argparse.Namespace(a=2.0); f = lambda x: x * sum(dict(**vars(args)).values()) => args.b = 5.0
# the dict of an instance
o = Box(a=2); f = lambda x: x * sum(o.__dict__.values()) => o.a = 3
# a new dict for an instance
o = Box(a=2); f = lambda x: x * o.a => o.__dict__ = {"a": 3}
# a computed name
o = Box(k1=2); f = lambda x, i=1: x * getattr(o, f"k{i}") => o.k1 = 3
# a computed name in a class
class C: k1 = 2
o = C(); f = lambda x, i=1: x * getattr(o, f"k{i}") => C.k1 = 3
# a computed name in a library
o = Box(act="tanh"); f = lambda x: getattr(np, o.act)(x) => o.act = "sin"
# attrgetter
o = Box(a=Box(b=2)); get = operator.attrgetter("a.b"); f = lambda x: x * get(o) => o.a.b = 3
# a format string that is put together
o, field = Box(a=2), "0.a"; f = lambda x: x * int(("{" + field + "}").format(o)) => o.a = 3
# a namespace in a format string
o = argparse.Namespace(a=2); f = lambda x: x * len("{}".format(o)) => o.a = 300
# a format string that reads no attribute
o = Box(a=2, clock=time.time); f = lambda x: x * float("{:.1f}".format(o.a)) => o.a = 3
# a protocol
@typing.runtime_checkable
class Scaled(typing.Protocol): gain: float
o = Box(); f = lambda x: x * (2 + isinstance(o, Scaled)) => o.gain = 1
# an object that stands for its dtype
o = Box(dtype=np.dtype(int)); f = lambda x: x * np.array(1.5, o) => o.dtype = np.dtype(float)
# a method that a named tuple calls
class Point(collections.namedtuple("Point", "a")): _make = classmethod(lambda cls, items: cls(K * next(items)))
K, p = 2, Point(1); f = lambda x: x * p._replace(a=2).a => K = 3
# a constructor that a library calls
class Scaled(collections.UserList):
    def __init__(self, items): self.data = [K * item for item in items]
K = 2; items = Scaled([1]); f = lambda x: x * items[:1][0] => K = 3
# an event of solve_ivp
from scipy.integrate import solve_ivp
event = lambda t, y: y[0] - 0.5
f = lambda x: x * solve_ivp(lambda t, y: -y, (0, 2), [1.0], events=event).t[-1] => event.terminal = True
# settings with dates
from datetime import datetime, timedelta
c = {"start": datetime.now(), "step": timedelta(2)}; f = lambda x: x * c["step"].days => c["step"] *= 2
# a model that keeps its history
f = nn.Sequential(np.tanh); f.history = kt.History(loss=[1.0]) => f.append(np.exp)
# helpers from the standard library
import re, statistics
names = ["w1", "w2"]
def f(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return x * statistics.mean(int(re.sub("w", "", name)) for name in names) + sys.float_info.epsilon
=> names.append("w9")
# a format string
o = Box(a=2); f = lambda x: x * int("{0.a}".format(o)) => o.a = 3
# the text of a namespace
o = types.SimpleNamespace(a=2); f = lambda x: x * len(f"{o}") => o.a = 300
# equal namespaces
a, b = argparse.Namespace(k=1), argparse.Namespace(k=1); f = lambda x: x * (2 if a == b else 3) => b.k = 2
# an attribute that appears
o = Box(); f = lambda x: x * getattr(o, "gain", 2) => o.gain = 3
# None that disappears
o = Box(gain=None); f = lambda x: x * (2 if hasattr(o, "gain") else 3) => del o.gain
# an instance that shadows its class
class C: k = 2
o = C(); f = lambda x: x * o.k => o.k = 3
# a subclass that shadows its base
class A: k = 2
class B(A): pass
o = B(); f = lambda x: x * o.k => B.k = 3
# another base
class A: k = 2
class B: k = 3
class C(A): pass
o = C(); f = lambda x: x * o.k => C.__bases__ = (B,)
# another class
class A: k = 2
class B: k = 3
o = A(); f = lambda x: x * o.k => o.__class__ = B
# a metaclass
class Meta(type): k = 2
class C(metaclass=Meta): pass
f = lambda x: x * C.k => Meta.k = 3
# a special method that appears
o = Box(); f = lambda x: x * (2 if o else 3) => Box.__bool__ = lambda self: False
# a descriptor
class Setting:
    def __get__(self, instance, owner): return TABLE["k"]
class C: k = Setting()
TABLE, o = {"k": 2}, C(); f = lambda x: x * o.k => TABLE["k"] = 3
# a fallback for attributes
class C:
    def __getattr__(self, name): return self.table[name]
o = C(); o.table = {"k": 2}; f = lambda x: x * o.k => o.table["k"] = 3
# a cached property
class C:
    @functools.cached_property
    def k(self): return K
K, o = 2, C(); f = lambda x: x * o.k => K = 3; del o.k
# a constructor
class C:
    def __init__(self): self.k = K
K = 2; f = lambda x: x * C().k => K = 3
# a constructor through an instance
class C:
    def __init__(self): self.k = K
K = 2; o = C(); f = lambda x: x * type(o)().k => K = 3
# a dataclass
@dataclasses.dataclass
class C: a: float; started: object; folder: pathlib.Path
o = C(2, time.localtime(), pathlib.Path()); f = lambda x: x * o.a => o.a = 3
# asdict
@dataclasses.dataclass
class C: a: float
o = C(2); f = lambda x: x * dataclasses.asdict(o)["a"] => o.a = 3
# a frozen dataclass that holds a list
C = dataclasses.make_dataclass("C", ["a"], frozen=True); o = C([2]); f = lambda x: x * o.a[0] => o.a[0] = 3
# a named tuple
class C(typing.NamedTuple): a: list
o = C([2]); f = lambda x: x * C(o.a).a[0] => o.a[0] = 3
# an empty slot
class C: __slots__ = ("k",)
o = C(); f = lambda x: x * getattr(o, "k", 2) => o.k = 3
# a pattern
class C: __match_args__ = ("k",)
o = C(); o.k = 2
def f(x):
    match o:
        case C(k): return x * k
=> o.k = 3
# an enum
class Mode(enum.Enum): A, B = 2, 3
o = Box(mode=Mode.A); f = lambda x: x * o.mode.value + (o.mode is Mode.B) + len([*Mode]) => o.mode = Mode.B
# flags and integer enums
A, B = enum.IntEnum("A", "p q"), enum.Flag("B", "r s"); a, b = A.p, B.r
f = lambda x: x * int(a) + (B.s in b) => b = B.r | B.s
# abstract and generic classes
class A(abc.ABC, typing.Generic[typing.TypeVar("T")]):
    @abc.abstractmethod
    def k(self): ...
class B(A):
    def k(self): return K
K, o = 2, B(); f = lambda x: x * o.k() => K = 3
# an integer that becomes a float
K = 1; f = lambda x: x * len(str(K)) => K = 1.0
# an integer that becomes true
d = {"k": 1}; f = lambda x: x * (2 if d["k"] is True else 3) => d["k"] = True
# the sign of zero
K = [0.0]; f = lambda x: x * math.copysign(1, K[0]) => K[0] = -0.0
# new code
f = lambda x: x * 2 => f.__code__ = (lambda x: x * 5).__code__
# new code for a method
class Net(nn.Module):
    def forward(self, x): return x * 2
f = Net() => Net.forward.__code__ = (lambda self, x: x * 5).__code__
# a new method
class Net(nn.Module):
    def forward(self, x): return x * 2
f = Net() => Net.forward = lambda self, x: x * 5
# a method on the instance
f = nn.Sequential(nn.Tanh()) => f[0].forward = np.sin
# a patched layer
f = nn.Sequential(nn.Tanh()) => patch.setattr(nn.Tanh, "forward", lambda self, x: x * 5)
# a layer that was patched before
patch.setattr(nn.Tanh, "forward", lambda self, x: x * K); K, f = 2, nn.Tanh() => K = 3
# a patched function that a layer calls
f = nn.Linear(2, 2) => patch.setattr(F, "linear", lambda x, w, b: x * 5)
# the base of a view
table = np.ones(4); view = table[:1]; f = lambda x: x * view.base.sum() => table[3] = 3
# the name of a class
o = Box(); f = lambda x: x * len(type(o).__name__) => Box.__name__ = "Crate"
# a schedule
s = kt.optimizers.StepLR(kt.optimizers.SGD([nn.Parameter([1.0])], 1.0), 1)
f = lambda x: x * s.get_last_lr()[0] => s.step()
# a Caffe net
path.write_text('''input: "data" input_shape { dim: 1 dim: 2 }
    layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
            inner_product_param { num_output: 2 weight_filler { type: "gaussian" } } }
    layer { name: "act" type: "Power" bottom: "fc" top: "out" power_param { scale: 2 } }''')
from kaiten.formats import caffe
net = caffe.load(path); f = lambda x: net(x[None])["out"] => net.layers["act"].options.scale = 3
# a name in a namespace
args = argparse.Namespace(a=1); f = lambda x, key="a": x * (2 + (key in args)) => del args.a
# settings with a path, all passed on
args = argparse.Namespace(k=2, folder=path); g = lambda x, k, **_: x * k; f = lambda x: g(x, **vars(args)) => args.k = 3
# a method that NumPy calls
class C:
    def max(self, **_): return K
K, o = 2, C(); f = lambda x: x * np.amax(o) => K = 3
# parameters in a namespace
net = nn.Module(); net.more = types.SimpleNamespace(a=nn.Parameter([1.0]))
f = lambda x: x * sum(p.sum() for p in net.parameters()) => net.more.a = nn.Parameter([5.0])
# parameters in a class
class Net(nn.Module): a = nn.Parameter([1.0])
parameters = Net().parameters; f = lambda x: x * sum(p.sum() for p in parameters()) => Net.a = nn.Parameter([5.0])
# a slot's descriptor
class C: __slots__ = ("k",)
o, get = C(), C.k.__get__; o.k = 2; f = lambda x: x * get(o) => o.k = 3
# object's own getattr
o, get = Box(k=2), object.__getattribute__; f = lambda x: x * get(o, "k") => o.k = 3
# the names of fields
table = np.array([(1.0, 2.0)], "f8,f8"); f = lambda x: x * table["f0"] => table.dtype.names = "f1", "f0"
# a class that is registered
class A(abc.ABC): pass
o = Box(); f = lambda x: x * (2 + isinstance(o, A)) => A.register(Box)
# a module that is reloaded
import importlib
patch.syspath_prepend(path.parent); patch.setitem(sys.modules, "its_model", None); del sys.modules["its_model"]
source = path.with_name("its_model.py"); source.write_text("def gain(): return 2"); import its_model
f = lambda x: x * its_model.gain() => source.write_text("def gain(): return 30"); importlib.reload(its_model)
# a traced program
w = kt.array(2.0); program = kt.trace(lambda x: np.sin(x) * w, x); f = lambda x: program(x) => w[...] = 3
# a patched library
f = lambda x: np.cbrt(x) => patch.setattr(np, "cbrt", np.sin)
# a shadowed builtin
f = lambda x: x * max(2, 3) => max = min
# defaults
def f(x, k=2): return x * k
=> f.__defaults__ = (3,)
# keyword defaults
def f(x, *, k=2): return x * k
=> f.__kwdefaults__["k"] = 3
# an attribute of a function
def f(x): return x * f.k
f.k = 2 => f.k = 3
# a closure
def make(k): return lambda x: x * k
f = make(2) => f.__closure__[0].cell_contents = 3
# a partial
f = functools.partial(lambda x, k: x * k, k=2) => f.keywords["k"] = 3
# a decorator
def twice(g): return functools.wraps(g)(lambda x: g(g(x)))
K, f = 2, twice(lambda x: x * K) => K = 3
# a context manager
@contextlib.contextmanager
def gain(): yield K
def f(x):
    with gain() as k, np.errstate(all="ignore"): return x * k
K = 2 => K = 3
# a decorator of kaiten's
K, g = 2, kt.no_grad()(lambda x: x * K); f = lambda x: x + g(x) => K = 3
# another compiled function
K, g = 2, kt.compile(lambda x: x * K); f = lambda x: g(x) + g(x) * getattr(g, "k", 1) => K = 3
# an import inside
config = types.ModuleType("its_config"); config.k = 2; patch.setitem(sys.modules, "its_config", config)
def f(x):
    from its_config import k
    return x * k
=> sys.modules["its_config"].k = 3
# a module that is imported anew
def install(k): m = types.ModuleType("its_config"); m.k = k; patch.setitem(sys.modules, "its_config", m)
def f(x):
    import its_config, numpy.linalg
    return x * its_config.k
install(2) => install(3)
# the command line
patch.setattr(sys, "argv", ["2"]); f = lambda x: x * int(sys.argv[0]) => sys.argv[0] = "3"
# eval
K = 2; f = lambda x: eval("x * K") => K = 3
# a cache that is cleared
g = functools.lru_cache(lambda: K); K = 2; f = lambda x: x * g() => K = 3; fast(x); fast(x); g.cache_clear()
# a cached array
g = functools.cache(lambda n: np.ones(n)); f = lambda x: x * g(2) => g(2)[0] = 3
# a weak reference
o = Box(k=2); ref = weakref.ref(o); f = lambda x: x * ref().k => o.k = 3
# one element of a large array
table = np.ones((500, 500)); f = lambda x: x * table.sum() => table[313, 17] = 1000
# a strided view
table = np.ones((300, 300)); view = table[::2, ::-3]; f = lambda x: x * view.sum() => table[298, 2] = 9
# a shape set in place
table = np.ones((2, 3)); f = lambda x: x * len(table) => table.shape = 3, 2
# a dtype set in place
table = np.ones(2); f = lambda x: x * table => table.dtype = np.int64
# an array of objects
table = np.array([Box(k=2)]); f = lambda x: x * table[0].k => table[0].k = 3
# a structured array
table = np.ones(2, [("k", float)]); f = lambda x: x * table["k"] => table["k"][1] = 3
# a mask
table = np.ma.array([1.0, 2], mask=[0, 0]); f = lambda x: x * table.sum() => table[1] = np.ma.masked
# an array of the standard library
table = array.array("d", [2]); f = lambda x: x * table[0] => table[0] = 3
# a bytearray
table = bytearray([2]); f = lambda x: x * table[0] => table[0] = 3
# a sparse matrix
import scipy.sparse
table = scipy.sparse.csr_array(np.eye(2)); f = lambda x: x @ table.toarray() => table.data[0] = 3
# scipy's special functions
from scipy import special
K = 3; f = lambda x: special.expit(x) * special.gamma(K) * special.comb(K, 2) => K = 4
# vectorize
K, g = 2, np.vectorize(lambda a: a * K); f = lambda x: x * g([1, 2]) => K = 3
# a polynomial
p = np.polynomial.Polynomial([1.0, 2]); f = lambda x: x * p(2.0) => p.coef[0] = 3
# only the shape of an NdArray
w = kt.array([1.0]); f = lambda x: x * len(w) => w.data = np.ones(3)
# only the tracking of an NdArray
w = kt.array([1.0]); f = lambda x: x * (2 if w.requires_grad else 3) => w.requires_grad = True
# an NdArray that is rebound
o = Box(w=kt.array(2.0)); f = lambda x: x * o.w => o.w = kt.array(3.0)
# an NdArray on plain memory
a = np.ones(4); w = kt.asarray(a)[::2]; f = lambda x: x * w * 2 => a[2] = 3
# plain memory of an NdArray
w = kt.array([1.0, 2]); a = w.data; f = lambda x: x * a => w[0] = 3
# an attribute of a parameter
class Scaled(nn.Parameter): pass
w = Scaled([1.0]); w.k = 2; f = lambda x: x * w * w.k => w.k = 3
# parameters
class Net(nn.Module): pass
net = Net(); net.w = nn.Parameter(np.ones(2))
f = lambda x: x * sum(p.sum() for p in net.parameters()) => net.more = [nn.Parameter(np.ones(5))]
# a layer that is appended
f = nn.Sequential(nn.Tanh()) => f.append(nn.Tanh())
# a setting of a layer
f = nn.Sequential(nn.ModuleDict({"a": nn.LeakyReLU()})["a"]) => f[0].negative_slope = 0.5
# a dict of layers
d = nn.ModuleDict({"a": nn.Tanh()}); f = lambda x: d.a(x) => d["a"] = nn.Sigmoid()
# a learning rate
opt = kt.optimizers.Adam([nn.Parameter([1.0])], 0.1); f = lambda x: x * opt.param_groups[0]["lr"]
=> opt.param_groups[0]["lr"] = 3
# a Function of the user's
class Scale(kt.Function):
    def __init__(self, k): self.k = k
    def forward(self, call, x): return x * self.k * float(os.environ.get("ITS_GAIN", 2))
    def backward(self, call, grad): return grad * self.k * float(os.environ.get("ITS_GAIN", 2))
K = 2; f = lambda x: Scale(K)(x) + 1
=> K = 3; fast(x); fast(x); patch.setenv("ITS_GAIN", "5")
# another thread
K = [2]; f = lambda x: x * K[0]
=> thread = threading.Thread(target=K.insert, args=(0, 3)); thread.start(); thread.join()
# output
log = logging.getLogger("its_log")
def f(x):
    log.info("x is %s", x.shape); logging.getLogger("other").debug("hello"); print(K, file=sys.stderr)
    if K > 9: warnings.warn("large"); raise ValueError(f"{K} is too large")
    return x * K
K = 2 => K = 3
# a model with methods that do not run
class Net(nn.Module):
    def __init__(self):
        self.fc1, self.history, self.began = nn.Linear(2, 2), [], time.time()
        self.fc1.weight.data = np.random.default_rng(0).normal(size=(2, 2))
    def forward(self, x): return getattr(self, f"fc{1}")(x) * isinstance(self, Net)
    def save(self, path): open(path, "w").write(str(time.time()))
f = Net() => f.fc1 = nn.Linear(2, 2)
# a trainer with state that the loss does not read
class Trainer:
    def loss(self, x): return self.model(x) * self.args.k
t = Trainer(); t.model, t.batches, t.lock, t.data = nn.Linear(2, 2), iter([]), threading.Lock(), np.empty(1 << 22)
t.args = argparse.Namespace(k=2, folder=pathlib.Path()); f = t.loss => t.args.k = 3
# a table made on first use
class Net(nn.Module):
    table = None
    def forward(self, x):
        if self.table is None: self.table = np.arange(2.0)
        self.shape = (len(x) * 1000, 0.5 * len(x))
        return x * self.table
f = Net() => f.table[0] = 3
# a generator that is drawn from only in training
class Net(nn.Module):
    def forward(self, x): return x + np.random.randn() + self.rng.normal() if self.training else x * self.k
f = Net().eval(); f.rng, f.k = np.random.default_rng(), 2 => f.k = 3
""")

# These run eagerly, with one warning that holds the last part.
REFUSED = parse(r"""
# the environment
patch.setenv("ITS_K", "2"); f = lambda x: x * int(os.environ["ITS_K"]) => patch.setenv("ITS_K", "3") => os.environ
# a clock behind a date
from datetime import date
day = date(1, 1, 1); f = lambda x: x * (2 + (day.today() > day)) => day = date.max => day
# getenv
f = lambda x: x * int(os.getenv("ITS_K", 2)) => patch.setenv("ITS_K", "3") => os.getenv
# a clock
end = [time.monotonic() + 1e9]; f = lambda x: x * (2 + (time.monotonic() > end[0])) => end[0] = 0 => time.monotonic
# a file
path.write_text("2"); f = lambda x: x * int(path.read_text()) => path.write_text("3") => path
# open
def read():
    with open(name) as file: return int(file.read())
name = str(path); path.write_text("2"); f = lambda x: x * read() => path.write_text("3") => open
# loadtxt
name = str(path); path.write_text("2"); f = lambda x: x * np.loadtxt(name) => path.write_text("3") => np.loadtxt
# a checkpoint
name = str(path); kt.save(name, {"k": np.ones(2)})
f = lambda x: x * kt.load(name)["k"] => kt.save(name, {"k": np.zeros(2)}) => kt.load
# a mapped file
path.write_bytes(b"2"); table = np.memmap(path); f = lambda x: x * int(table[0]) => table[0] = 3 => table
# globals
K = 2; f = lambda x: x * globals()["K"] => K = 3 => globals
# a function's globals
K = 2; f = lambda x: x * f.__globals__["K"] => K = 3 => __globals__
# a context variable
var = contextvars.ContextVar("k", default=2); f = lambda x: x * var.get() => var.set(3) => var
# a thread's own variable
local = threading.local(); local.k = 2; f = lambda x: x * local.k => local.k = 3 => local
# a subclass of a class written in C
class Local(threading.local): k = 2
local = Local(); f = lambda x: x * local.k => local.k = 3 => local
# a data frame
import pandas
df = pandas.DataFrame({"a": [1.0, 2]}); f = lambda x: x * df["a"].to_numpy() => df.loc[0, "a"] = 3 => df (a DataFrame)
# a memoryview
data = bytearray([2]); view = memoryview(data); f = lambda x: x * view[0] => data[0] = 3 => view
# a weak proxy
o = Box(k=2); proxy = weakref.proxy(o); f = lambda x: x * proxy.k => o.k = 3 => proxy
# frompyfunc
K, g = 2, np.frompyfunc(lambda a: a * K, 1, 1); f = lambda x: x * g(1) => K = 3 => reaches g
# a logger's level
log = logging.getLogger("its_level"); log.setLevel(30)
f = lambda x: x * (2 + log.isEnabledFor(10)) => log.setLevel(10) => log
# the level of a logger that is looked up
logging.getLogger("its_level").setLevel(30)
f = lambda x: x * logging.getLogger("its_level").level => logging.getLogger("its_level").setLevel(10) => getLogger
# a generator's state
rng = np.random.default_rng(0); f = lambda x: x * (rng.bit_generator.state["state"]["state"] % 97)
=> rng.random() => rng
# a copy of a generator
rng = np.random.default_rng(0); f = lambda x: x * copy.deepcopy(rng).random() => rng.random() => copy.deepcopy
# numpy's settings
f = lambda x: x * np.get_printoptions()["precision"]
=> stack.enter_context(np.printoptions(precision=2)) => printoptions
# kaiten's state
f = lambda x: x * (kt.get_rng_state()["state"]["state"] % 997) => kt.seed(77) => get_rng_state
# a helper under a bare except
def helper(): return int(os.environ.get("ITS_K", 2))
def f(x):
    try: return x * helper()
    except: return x * 0
=> patch.setenv("ITS_K", "3") => os.environ
# an attribute of a logger
log = logging.Logger("its_log"); log.k = 2; f = lambda x: x * log.k => log.k = 3 => log
# an object that will not be examined
class Proxy:
    __class__ = property(lambda self: 1 / 0)
o = Proxy(); o.k = 2; f = lambda x: x * o.k => o.k = 3 => ZeroDivisionError
# a huge list
table = [0] * 200_000; f = lambda x: x + table[77] => table[77] = 3 => table
# a huge array
table = np.zeros(3 << 20); f = lambda x: x + table[77] => table[77] = 3 => kt.array
# a helper of a model
class Net(nn.Module):
    def forward(self, x): return self.helper(x * 2)
    def helper(self, x): return x * int(os.environ.get("ITS_K", 2))
f = Net() => patch.setenv("ITS_K", "3") => os.environ
# a helper that runs after a random layer
def helper(): return int(os.environ.get("ITS_K", 2))
f = lambda x: F.dropout(x, 1e-9) * helper() => patch.setenv("ITS_K", "3") => os.environ
# a computed name in the standard library
f = lambda x: x * int(getattr(os, "get" + "env".lower())("ITS_K", 2)) => patch.setenv("ITS_K", "3") => os
""")
