# The `datetime` module's C API, in terms of its Python classes.

cdef extern from "datetime.h":
    ctypedef class datetime.date:
        pass

    ctypedef class datetime.time:
        pass

    ctypedef class datetime.datetime:
        pass

    ctypedef class datetime.timedelta:
        pass

    ctypedef class datetime.tzinfo:
        pass

cdef inline void import_datetime() noexcept:
    pass

cdef inline bint PyDate_Check(object value) noexcept:
    return isinstance(value, date)

cdef inline bint PyDate_CheckExact(object value) noexcept:
    return type(value) is date

cdef inline bint PyTime_Check(object value) noexcept:
    return isinstance(value, time)

cdef inline bint PyTime_CheckExact(object value) noexcept:
    return type(value) is time

cdef inline bint PyDateTime_Check(object value) noexcept:
    return isinstance(value, datetime)

cdef inline bint PyDateTime_CheckExact(object value) noexcept:
    return type(value) is datetime

cdef inline bint PyDelta_Check(object value) noexcept:
    return isinstance(value, timedelta)

cdef inline bint PyDelta_CheckExact(object value) noexcept:
    return type(value) is timedelta

cdef inline bint PyTZInfo_Check(object value) noexcept:
    return isinstance(value, tzinfo)

cdef inline bint PyTZInfo_CheckExact(object value) noexcept:
    return type(value) is tzinfo

cdef inline date date_new(int year, int month, int day):
    return date(year, month, day)

cdef inline time time_new(int hour, int minute, int second, int microsecond, object tz, int fold=0):
    return time(hour, minute, second, microsecond, tz, fold=fold)

cdef inline datetime datetime_new(int year, int month, int day,
                                  int hour, int minute, int second, int microsecond, object tz, int fold=0):
    return datetime(year, month, day, hour, minute, second, microsecond, tz, fold=fold)

cdef inline timedelta timedelta_new(int days, int seconds, int useconds):
    return timedelta(days, seconds, useconds)

cdef inline int date_year(object value):
    return value.year

cdef inline int date_month(object value):
    return value.month

cdef inline int date_day(object value):
    return value.day

cdef inline int time_hour(object value):
    return value.hour

cdef inline int time_minute(object value):
    return value.minute

cdef inline int time_second(object value):
    return value.second

cdef inline int time_microsecond(object value):
    return value.microsecond

cdef inline int datetime_year(object value):
    return value.year

cdef inline int datetime_month(object value):
    return value.month

cdef inline int datetime_day(object value):
    return value.day

cdef inline int datetime_hour(object value):
    return value.hour

cdef inline int datetime_minute(object value):
    return value.minute

cdef inline int datetime_second(object value):
    return value.second

cdef inline int datetime_microsecond(object value):
    return value.microsecond

cdef inline int timedelta_days(object value):
    return value.days

cdef inline int timedelta_seconds(object value):
    return value.seconds

cdef inline int timedelta_microseconds(object value):
    return value.microseconds

cdef inline object time_tzinfo(object value):
    return value.tzinfo

cdef inline object datetime_tzinfo(object value):
    return value.tzinfo

cdef inline int PyDateTime_GET_YEAR(object value):
    return value.year

cdef inline int PyDateTime_GET_MONTH(object value):
    return value.month

cdef inline int PyDateTime_GET_DAY(object value):
    return value.day

cdef inline int PyDateTime_DATE_GET_HOUR(object value):
    return value.hour

cdef inline int PyDateTime_DATE_GET_MINUTE(object value):
    return value.minute

cdef inline int PyDateTime_DATE_GET_SECOND(object value):
    return value.second

cdef inline int PyDateTime_DATE_GET_MICROSECOND(object value):
    return value.microsecond

cdef inline double total_seconds(timedelta value):
    return value.total_seconds()

cdef inline int PyDateTime_DELTA_GET_DAYS(object value):
    return value.days

cdef inline int PyDateTime_DELTA_GET_SECONDS(object value):
    return value.seconds

cdef inline int PyDateTime_DELTA_GET_MICROSECONDS(object value):
    return value.microseconds

cdef inline int PyDateTime_DATE_GET_FOLD(object value):
    return value.fold

cdef inline int datetime_fold(object value):
    return value.fold

cdef inline int time_fold(object value):
    return value.fold

cdef inline int PyDateTime_TIME_GET_HOUR(object value):
    return value.hour

cdef inline int PyDateTime_TIME_GET_MINUTE(object value):
    return value.minute

cdef inline int PyDateTime_TIME_GET_SECOND(object value):
    return value.second

cdef inline int PyDateTime_TIME_GET_MICROSECOND(object value):
    return value.microsecond
