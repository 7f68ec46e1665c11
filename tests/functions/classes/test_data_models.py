"""Classes with a data model, against the undecorated functions."""

from contextlib import ExitStack

import numpy as np
import pytest
from struct_fixtures import no_leak  # noqa: F401

import hotloop as hl
from hotloop import extending, types
from hotloop._functions.lowlevel import cgutils
from hotloop.experimental import jitclass


class Signal:
    def __init__(self, samples, rate):
        self.samples, self.rate = samples, rate


class SignalType(types.Type):
    def __init__(self, dtype):
        self.dtype = dtype
        super().__init__(f"Signal[{dtype}]")


@extending.typeof_impl.register(Signal)
def _typeof(value, context):
    return SignalType(extending.typeof_impl(value.samples, context).dtype)


@extending.register_model(SignalType)
class _Model(extending.models.StructModel):
    def __init__(self, manager, described):
        members = {"values": described.dtype[:], "rate": types.float64, "origin": types.pyobject}
        super().__init__(manager, described, members.items())


extending.make_attribute_wrapper(SignalType, "values", "samples")
extending.make_attribute_wrapper(SignalType, "rate", "rate")
extending.as_numba_type.register(Signal, SignalType(types.float64))


@extending.type_callable(Signal)
def _type_call(context):
    return lambda samples, rate: SignalType(samples.dtype)


@extending.lower_builtin(Signal, types.Array, types.Any)
def _lower_call(context, builder, signature, arguments):
    made = cgutils.create_struct_proxy(signature.return_type)(context, builder)
    wanted = signature.return_type.dtype[:], types.float64
    casts = zip(arguments, signature.args, wanted, strict=True)
    made.values, made.rate = (context.cast(builder, *cast) for cast in casts)
    return made._getvalue()


@extending.unbox(SignalType)
def _unbox(described, source, c):
    failed = cgutils.alloca_once_value(c.builder, cgutils.true_bit)
    made = cgutils.create_struct_proxy(described)(c.context, c.builder)
    with ExitStack() as stack:
        rate = c.pyapi.object_getattr_string(source, "rate")
        with cgutils.early_exit_if_null(c.builder, stack, rate):
            pass
        rate = c.unbox(types.float64, rate)
        samples = c.pyapi.object_getattr_string(source, "samples")
        made.values, made.rate = c.unbox(described.dtype[:], samples).value, rate.value
        made.origin = source
        c.builder.store(rate.is_error, failed)
    return extending.NativeValue(made._getvalue(), c.builder.load(failed))


@extending.box(SignalType)
def _box(described, value, c):
    parts = cgutils.create_struct_proxy(described)(c.context, c.builder, value=value)
    result = cgutils.alloca_once_value(c.builder, parts.origin)
    with c.builder.if_then(cgutils.is_null(c.builder, parts.origin)):
        cls = c.pyapi.unserialize(c.pyapi.serialize_object(Signal))
        arguments = c.pyapi.tuple_pack([c.box(described.dtype[:], parts.values)])
        keywords = c.pyapi.dict_pack([("rate", c.box(types.float64, parts.rate))])
        c.builder.store(c.pyapi.call(cls, arguments, keywords), result)
    return c.builder.load(result)


def halve(signals):
    halves = [Signal(signal.samples[::2], rate=signal.rate / 2) for signal in signals]
    halves[0].samples[0] = 9
    return signals[1], halves[1], isinstance(signals[0], Signal)


def test_an_object_is_unboxed_built_and_boxed(tier):
    def outcome(function):
        signals = [Signal(np.arange(4.0), 3), Signal(np.arange(6.0), 0)]
        same, half, is_signal = function(signals)
        return same is signals[1], type(half), vars(half), signals[0].samples, is_signal

    np.testing.assert_equal(outcome(tier(hl.njit(halve))), outcome(halve))


def test_each_type_has_its_own_variant_and_may_be_a_field():
    @jitclass
    class Track:
        signal: Signal

    track, signal = Track(), Signal(np.ones(2), 1)
    track.signal = signal
    assert track.signal is signal
    first = hl.njit(lambda signal: signal.samples[:1])
    assert first(Signal(np.ones(2, np.int8), 1)).dtype == np.int8
    assert first(signal).dtype == np.float64


def test_an_error_in_unbox_reaches_the_caller():
    rate, signal = hl.njit(lambda signal: signal.rate), Signal(np.ones(1), "fast")
    with pytest.raises(ValueError, match="could not convert"):
        rate(signal)
    del signal.rate
    with pytest.raises(AttributeError, match="'rate'"):
        rate(signal)


def test_an_opaque_model_passes_its_object_on_and_other_calls_are_refused_by_name():
    class TokenType(types.Type):
        pass

    class Token:
        _numba_type_ = TokenType("Token")

    extending.register_model(TokenType)(extending.models.OpaqueModel)
    extending.unbox(TokenType)(lambda described, source, c: extending.NativeValue(source))
    same, token = hl.njit(lambda value: value), Token()
    extending.box(TokenType)(lambda described, value, c: c.pyapi.gil_ensure())
    with pytest.raises(hl.CompileError, match=r"does not have c\.pyapi\.gil_ensure"):
        same(token)
    extending.box(TokenType)(lambda described, value, c: value)
    assert same(token) is token


@extending.infer_getattr
class _Attributes(extending.AttributeTemplate):
    key = SignalType

    def resolve_period(self, described):
        return types.float64

    def generic_resolve(self, described, name):
        return described.dtype if name == "first" else None


@extending.lower_getattr(SignalType, "period")
def _period(context, builder, described, value):
    rate = cgutils.create_struct_proxy(described)(context, builder, value=value).rate
    return builder.fdiv(context.get_constant(types.float64, 1.0), rate)


@extending.lower_setattr(SignalType, "first")
def _set_first(context, builder, signature, arguments):
    described = signature.args[0]
    values = cgutils.create_struct_proxy(described)(context, builder, value=arguments[0]).values
    builder.store(
        arguments[1], context.make_array(described.dtype[:])(context, builder, values).data
    )


def test_attributes_with_low_level_code():
    @hl.njit
    def stamp(signal):
        signal.first = 3
        return signal.period

    signal = Signal(np.zeros(2, np.float32), 4.0)
    assert stamp(signal) == 0.25
    assert signal.samples.tolist() == [3, 0]
