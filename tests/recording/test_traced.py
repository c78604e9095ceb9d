"""Whatever `traced` decorates behaves as it does undecorated, and its span holds its work.

Each scene takes a decorator and returns what the program saw. The work is an event, so a span
that has ended too early does not hold it.
"""

import asyncio
import copy
import dataclasses
import functools
import gc
import inspect
import pickle
import types
import typing
from contextlib import asynccontextmanager, contextmanager

import pytest

import afterlog
from afterlog.recording.traced import default_name

SCENES = []
pytestmark = pytest.mark.filterwarnings("error")


def scene(calls):
    """`calls` is how many spans the scene must leave."""
    return lambda function: SCENES.append(pytest.param(function, calls, id=function.__name__))


def work(result=None):
    afterlog.event("work")
    return result


async def later(result):
    await asyncio.sleep(0)
    return work(result)


def passing(function):
    return functools.wraps(function)(lambda *args: function(*args))


@scene(8)
def static_and_class_methods(traced):
    class Base:
        above = traced(staticmethod(lambda x: work(x)))
        below = staticmethod(traced(lambda x: work(x)))
        make = traced(classmethod(lambda cls, x: work((cls.__name__, x))))
        build = classmethod(traced(lambda cls, x: work((cls.__name__, x))))

    class Child(Base): ...

    names = ("above", "below", "make", "build")
    return [getattr(owner, name)(1) for owner in (Child, Child()) for name in names]


@scene(4)
def properties(traced):
    class Box:
        @traced
        @property
        def size(self):
            """How large."""
            return work(self._size)

        @traced
        @size.setter
        def size(self, value):
            self._size = work(value)

        fixed = property(traced(lambda self: work(1)))
        custom = traced(type("custom", (property,), {})(lambda self: work(len)))

    box = Box()
    box.size = 3
    for name in ("fixed", "custom"):
        with pytest.raises(AttributeError):
            setattr(box, name, 2)
    return box.size, box.fixed, box.custom, Box.size.__doc__, isinstance(Box.size, property)


@scene(2)
def cached_properties(traced):
    class Box:
        above = traced(functools.cached_property(lambda self: work([1])))
        below = functools.cached_property(traced(lambda self: work([2])))

    box = Box()
    return box.above is box.above, box.below is box.below, vars(box)


@scene(4)
def caches(traced):
    class Box:
        get = traced(functools.lru_cache(lambda self, x: work(x)))

    above, below = traced(functools.cache(work)), functools.cache(traced(work))
    results = [above(1), below(1), below(1), Box().get(2), above.cache_info(), Box.get.cache_info()]
    above.cache_clear()
    return [*results, above(1), above.__name__, inspect.signature(above)]


@scene(6)
def context_managers(traced):
    def opened():
        try:
            yield "resource"
        except KeyError:
            work()

    seen = []
    for manager in (traced(contextmanager(opened)), contextmanager(traced(opened))):
        with manager() as resource:
            seen.append(work(resource))
        with manager():
            raise KeyError
        seen.append(manager()(work)(manager.__name__))
    return seen


@scene(2)
def async_context_managers(traced):
    async def opened():
        yield "resource"

    async def use(manager):
        async with manager() as resource:
            return await later(resource)

    managers = traced(asynccontextmanager(opened)), asynccontextmanager(traced(opened))
    return [asyncio.run(use(manager)) for manager in managers]


@scene(6)
def dispatch(traced):
    class Shape:
        above = traced(functools.singledispatchmethod(lambda self, x: work("any")))
        above.register(int, lambda self, x: work("int"))
        below = functools.singledispatchmethod(traced(lambda self, x: work("any")))
        shared = functools.singledispatchmethod(traced(classmethod(lambda cls, x: work("class"))))
        preset = traced(functools.partialmethod(lambda self, x: work(x), 7))

    plain = traced(functools.singledispatch(lambda x: "any"))
    plain.register(int, lambda x: work("int"))
    one = Shape()
    return one.above(1), one.above(""), one.below(1), Shape.shared(1), one.preset(), plain(1)


@scene(5)
def classes(traced):
    @traced
    class Base:
        LIMIT = 3

        def __init__(self, size):
            self.size = work(size)

    class Child(Base): ...

    class Plain:
        def __init__(self, size):
            self.size = work(size)

    @traced
    class Inherits(Plain): ...

    @traced
    class Number(int):
        def __new__(cls, text):
            return super().__new__(cls, work(text))

    @traced
    @dataclasses.dataclass(frozen=True, slots=True)
    class Above:
        size: int

        def __post_init__(self):
            work()

    @dataclasses.dataclass
    @traced
    class Below(Plain):
        size: int
        colour: str = "red"

    made = Base(1), Child(2), Inherits(3), Above(4), Below(5, "blue")
    return (
        [(type(one).__name__, one.size, isinstance(one, Base)) for one in made],
        (Number("6"), Child.LIMIT, str(inspect.signature(Inherits))),
    )


@scene(3)
def partials(traced):
    plain, waiting = traced(functools.partial(work, 1)), traced(functools.partial(later, 2))
    holder = type("Holder", (), {"plain": staticmethod(plain)})
    return (
        (plain(), plain.func, plain.args, isinstance(plain, functools.partial), holder.plain()),
        (asyncio.run(waiting()), inspect.iscoroutinefunction(waiting)),
    )


@scene(5)
def callable_objects(traced):
    class Counter:
        calls = 0

        def __call__(self, step):
            self.calls += step
            return work(self.calls)

        def __len__(self):
            return self.calls

    class Waits:
        async def __call__(self, x):
            return await later(x)

    class Yields:
        def __call__(self, x):
            yield work(x)

    class Streams:
        async def __call__(self, x):
            yield await later(x)

    async def gather(stream):
        return [item async for item in stream]

    counter = traced(Counter())
    counter.calls = 10
    holder = type("Holder", (), {"count": counter})()
    return (
        (counter(1), holder.count(2), counter.calls, len(counter), isinstance(counter, Counter)),
        (counter in {counter}, counter == counter, copy.deepcopy(counter).calls),
        (asyncio.run(traced(Waits())(1)), list(traced(Yields())(2))),
        asyncio.run(gather(traced(Streams())(3))),
    )


@scene(5)
def plain_functions_that_return_unfinished_work(traced):
    def numbers():
        yield work(1)

    async def stream():
        yield await later(2)

    @types.coroutine
    def old_style():
        yield
        return work(3)

    async def main():
        coroutine = traced(lambda: later(4))()
        seen = inspect.iscoroutine(coroutine), coroutine.__name__
        task = asyncio.create_task(traced(passing(later))(5))
        items = [item async for item in traced(passing(stream))()]
        return seen, items, await coroutine, await task, await traced(old_style)()

    return list(traced(passing(numbers))()), asyncio.run(main())


@pytest.mark.parametrize(("play", "calls"), SCENES)
def test_it_behaves_as_undecorated_and_its_span_holds_the_work(play, calls, store):
    with afterlog.span("traced") as root:
        seen = play(afterlog.traced)
        assert afterlog.current() is root
    trace = store.trace()
    spans = trace.spans[1:]
    assert [(span.status, span.depth) for span in spans] == [("ok", 1)] * calls
    events = {event.span: event for event in trace.events}
    assert events.keys() == {span.id for span in spans}
    assert all(events[span.id].ts_us <= span.end_us + 50 for span in spans)
    assert seen == play(lambda function: function)


def test_a_returned_coroutine_that_fails_or_is_dropped_ends_its_span(store):
    async def fails():
        raise KeyError("gone")

    start = afterlog.traced(lambda: fails())
    with afterlog.span("job"):
        with pytest.raises(KeyError):
            asyncio.run(start())
        start().close()
        gc.collect()
    assert [span.status for span in store.trace().spans] == ["ok", "error", "cancelled"]


def test_what_the_program_holds_elsewhere_or_has_started_comes_back_as_itself():
    coroutine = later(1)
    assert afterlog.traced(lambda given: given)(coroutine) is coroutine
    assert asyncio.run(coroutine) == 1

    def echo():
        yield (yield)

    @afterlog.traced
    @functools.wraps(echo)
    def primed():
        generator = echo()
        next(generator)
        return generator

    assert primed().send("hello") == "hello"


@afterlog.traced
@dataclasses.dataclass
class Point:
    x: int


@afterlog.traced
class Pair(typing.NamedTuple):
    left: int


@afterlog.traced
@functools.cache
def square(x):
    return x * x


def test_pickling():
    def again(value):
        return pickle.loads(pickle.dumps(value))

    assert [again(one) for one in (Point(1), Point, Pair(2))] == [Point(1), Point, Pair(2)]
    assert again(square) is square
    assert again(afterlog.traced(functools.partial(pow, 2)))(3) == 8


@pytest.mark.parametrize(
    "decorator",
    [
        *(staticmethod, classmethod, property, functools.cached_property, functools.cache),
        *(functools.partial, functools.partialmethod, functools.singledispatchmethod),
    ],
)
def test_the_default_name_is_the_functions(decorator):
    assert default_name(decorator(work)) == "work"
