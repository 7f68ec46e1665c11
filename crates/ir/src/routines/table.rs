//! The table of routines.
//!
//! A row reads `Variant = module::function(parameters) -> Result [effects];`. A section's rows
//! share a crate, which has their modules in scope where it calls [`crate::routine_addresses`]. A
//! routine's symbol is its section's prefix and then the name of its function, or the name after
//! `as`.

/// Passes the whole table to another macro of this crate, after any further tokens.
#[doc(hidden)]
#[macro_export]
macro_rules! routine_table {
    ($($receiver:ident)::+ $([$section:ident])?) => { $($receiver)::+! { $([$section])?

// The functions of `hotloop-rt`. Any thread may call them.
runtime "hotloop_" {
    /// Refills the context's poll budget, or leaves it below zero if the call is cancelled.
    Poll = abi::poll(context: Ptr) [];
    /// Spends from the budget, polls if it is gone, and says whether the call is cancelled.
    Spend = abi::spend(context: Ptr, iterations: I64) -> Bool [];
    /// Calls `entry(context, frame)`, the optimised continuation of a loop. It returns the first word
    /// of its failure, whose values it leaves in the context, or 0.
    HandOver = abi::hand_over(context: Ptr, entry: Ptr, frame: Ptr) -> I64 [];
    /// Has the entry `task(context, frame, first, end)` cover `0..count`, on one thread or several.
    /// It returns the first word of the earliest failure, whose values it leaves in the context;
    /// `cancelled`; or 0. `operations` estimates the work for each unit of `count`, and is 0 if that
    /// depends on the data. Units share threads only as far as `inspection` proves that they do not
    /// race. That is null for a loop which stores to no shared memory.
    Parallel = prange::run as parallel(
        context: Ptr, task: Ptr, frame: Ptr, count: I64, operations: I64, inspection: Ptr,
        cancelled: I64
    ) -> I64 [];
    /// The same for a loop that the compiler has proved independent, which gets only as many threads
    /// as it is worth. `operations` is positive, and a task is a multiple of `grain` units.
    Share = parallel::share(
        context: Ptr, task: Ptr, frame: Ptr, count: I64, operations: I64, grain: I64, cancelled: I64
    ) -> I64 [];
    /// This thread's number in the parallel loop that it is running, or else 0. No two threads of a
    /// loop have the same number at one time, and each is below the loop's limit.
    ThreadNumber = parallel::thread_number() -> I64 [IdentifiesThread];
    /// Gives this thread another number, and returns the previous one. A thread that is in no loop
    /// has -1.
    SetThreadNumber = parallel::set_thread_number(number: I64) -> I64 [];
    /// How many threads a parallel loop of this thread may use.
    ThreadCount = parallel::thread_count() -> I64 [LoopInvariant];
    /// Limits the threads of this thread's parallel loops, or with 0 lifts the limit. A negative
    /// limit changes nothing. It returns the previous limit.
    LimitThreads = parallel::limit_threads(limit: I64) -> I64 [];
    /// Says whether this thread's parallel loops must run in order, and returns the previous choice.
    KeepInOrder = parallel::keep_in_order(is_in_order: Bool) -> Bool [];
    /// [`context::THREAD_STATE_WORDS`](crate::context::THREAD_STATE_WORDS) words that belong to this
    /// thread. At first, and again in a forked child, the first four are random and the rest zero.
    ThreadState = routines::thread_state() -> Ptr [Speculatable];
    /// Sorts a contiguous vector with one of NumPy's functions.
    Sort = routines::sort(data: Ptr, length: I64, function: Ptr) [Rearranges, MayBlock];
    /// Tells the inspector of parallel loops that C is about to read a matrix. It does nothing.
    WillRead = routines::describe_access as will_read(
        start: I64, item: I64, rows: I64, row_stride: I64, columns: I64, column_stride: I64
    ) [Stateless];
    /// The same for one that C may write.
    WillWrite = routines::describe_access as will_write(
        start: I64, item: I64, rows: I64, row_stride: I64, columns: I64, column_stride: I64
    ) [Stateless];
    /// A heap block with one reference, or null.
    Allocate = heap::allocate(bytes: I64, zeroed: Bool) -> Ptr [Allocates];
    /// A zeroed block of `count` cells of `words` words, or null. When it is freed, it releases
    /// each word of a cell whose bit is set in `owners`.
    AllocateCells = heap::allocate_cells(count: I64, words: I64, owners: U64) -> Ptr [Allocates];
    /// A block to store an array statement's elements in, or null. See `hotloop_rt::stand_in`.
    StandIn = stand_in::create as stand_in(
        target: Ptr, geometry: Ptr, is_copy: Bool
    ) -> Ptr [Allocates];
    /// Copies the contents of such a block to the statement's target.
    CopyBack = stand_in::copy_back(target: Ptr, contents: Ptr, geometry: Ptr) [Copies];
    /// Adds a reference to a block that is not null.
    Retain = heap::retain(block: Ptr) [CountsReferences];
    /// Drops a reference to a block that is not null.
    Release = heap::release(block: Ptr) [CountsReferences];
    /// Reads the arguments from `words`, which it borrows, and overwrites them with the result.
    /// After `false`, the first word is a block that holds the exception, or null. The caller then
    /// fails with that value, at a site of the kind [`Raised`](crate::ErrorKind::Raised).
    CallPython = routines::call_python(context: Ptr, record: Ptr, words: Ptr) -> Bool [CallsPython];
    /// Keeps the other threads of a parallel loop from the state of a random generator.
    LockGenerator = routines::lock_generator(generator: U64) [];
    UnlockGenerator = routines::unlock_generator(generator: U64) [];

    // Strings and bytes. `hotloop_rt::text` describes each, and how they are passed.
    CompareTexts = search::compare as text_compare(a: Ptr, b: Ptr) -> I64 [Stateless];
    CountInText = search::count as text_count(text: Ptr, part: Ptr) -> I64 [Stateless];
    FindInText = search::find as text_find(
        text: Ptr, part: Ptr, is_backward: Bool
    ) -> I64 [Stateless];
    HashText = search::hash as text_hash(text: Ptr) -> I64 [Stateless];
    ReplaceInText = search::replace as text_replace(
        out: Ptr, text: Ptr, old: Ptr, new: Ptr, count: I64
    ) -> Bool [Allocates];
    Character = build::character as text_character(out: Ptr, code: U32) -> Bool [Allocates];
    CopyIntoText = build::copy_into as text_copy_into(
        target: Ptr, position: I64, source: Ptr
    ) [Stateless];
    EveryNth = build::every_nth as text_every_nth(out: Ptr, text: Ptr, step: I64) -> Bool [Allocates];
    ExtendText = build::extend as text_extend(
        out: Ptr, first: Ptr, length: I64, width: I64
    ) -> Bool [Allocates];
    RepeatText = build::repeat as text_repeat(out: Ptr, text: Ptr, count: I64) -> Bool [Allocates];
    StorePadded = build::store_padded as text_store_padded(
        element: Ptr, source: Ptr, length: I64, width: I64
    ) [Copies];
    UnpaddedLength = build::unpadded_length as text_unpadded_length(element: Ptr) -> I64 [Stateless];
    Decode = codecs::decode as text_decode(out: Ptr, bytes: Ptr, codec: U32) -> Bool [Allocates];
    Encode = codecs::encode as text_encode(out: Ptr, text: Ptr, codec: U32) -> Bool [Allocates];
    Decimal = format::decimal as text_decimal(
        out: Ptr, magnitude: U64, is_negative: Bool
    ) -> Bool [Allocates];
    FormatFloat = format::of_float as text_format_float(
        out: Ptr, value: F64, spec: Ptr
    ) -> Bool [Allocates];
    FormatInteger = format::of_integer as text_format_integer(
        out: Ptr, magnitude: U64, is_negative: Bool, spec: Ptr
    ) -> Bool [Allocates];
    FormatString = format::of_string as text_format_string(
        out: Ptr, text: Ptr, spec: Ptr
    ) -> Bool [Allocates];
}

// What `hotloop-py` does for compiled Python functions. Any thread may call them.
function "hotloop_" {
    /// Takes the GIL before a call of the C API, and returns a token for [`Self::LeavePython`].
    EnterPython = callback::enter_python() -> I64 [CallsPython];
    /// Returns zero, or the block of an exception as [`Self::CallPython`] does.
    LeavePython = callback::leave_python(token: I64) -> I64 [];

    // Strings and bytes, by the interpreter's version of Unicode. None takes the GIL.
    ConvertCase = casing::convert_case(
        out: Ptr, text: Ptr, conversion: I64, is_bytes: Bool
    ) -> Bool [Allocates];
    HasProperty = properties::has_property(
        text: Ptr, property: I64, is_bytes: Bool
    ) -> Bool [Stateless];
    ParseFloat = literals::parse_float(out: Ptr, text: Ptr, is_bytes: Bool) [Stateless];
    ParseInteger = literals::parse_integer(out: Ptr, text: Ptr, base: U32, is_bytes: Bool) [Stateless];
    PythonHash = text::python_hash(text: Ptr) -> I64 [Stateless];
    Quoted = literals::quoted(out: Ptr, text: Ptr, is_ascii: Bool) -> Bool [Allocates];
}

// What `hotloop-py` does for Cython modules. Each is described at its function.
cython "hotloop_cython_" {
    GetAttribute = attributes::get_attribute(object: Ptr, name: Ptr, cache: Ptr) -> Ptr [NeedsGil];
    SetAttribute = attributes::set_attribute(
        object: Ptr, name: Ptr, value: Ptr, cache: Ptr
    ) -> I32 [NeedsGil];
    CallMethod = attributes::call_method(
        name: Ptr, values: Ptr, count: U64, keywords: Ptr, cache: Ptr
    ) -> Ptr [NeedsGil];
    Call = calls::call(function: Ptr, values: Ptr, count: U64, keywords: Ptr) -> Ptr [NeedsGil];
    FindOverride = methods::find_override(receiver: Ptr, name: Ptr) -> Ptr [NeedsGil];

    AddKeyword = containers::add_keyword(keywords: Ptr, name: Ptr, value: Ptr) -> I32 [NeedsGil];
    Append = containers::append(container: Ptr, item: Ptr, name: Ptr) -> Ptr [NeedsGil];
    BuildList = containers::build_list(items: Ptr, count: I64) -> Ptr [NeedsGil];
    BuildTuple = containers::build_tuple(items: Ptr, count: I64) -> Ptr [NeedsGil];
    Contains = containers::contains(container: Ptr, item: Ptr) -> I32 [NeedsGil];
    ExtendList = containers::extend_list(list: Ptr, iterable: Ptr) -> I32 [NeedsGil];
    GetItem = containers::get_item(container: Ptr, key: Ptr) -> Ptr [NeedsGil];
    GetItemAt = containers::get_item_at(container: Ptr, index: I64) -> Ptr [NeedsGil];
    Iterate = containers::iterate(object: Ptr) -> Ptr [NeedsGil];
    MergeKeywords = containers::merge_keywords(keywords: Ptr, mapping: Ptr) -> I32 [NeedsGil];
    NextItem = containers::next_item(source: Ptr, slot: Ptr, taken: Ptr) -> I32 [NeedsGil];
    SetItem = containers::set_item(container: Ptr, key: Ptr, value: Ptr) -> I32 [NeedsGil];
    SetItemAt = containers::set_item_at(container: Ptr, index: I64, value: Ptr) -> I32 [NeedsGil];
    Unpack = containers::unpack(
        iterable: Ptr, slots: Ptr, count: I64, starred: I64
    ) -> I32 [NeedsGil];
    UpdateDict = containers::update_dict(dict: Ptr, mapping: Ptr) -> I32 [NeedsGil];

    AddToSum = numbers::add_to_sum(total: Ptr, item: Ptr, error: Ptr) -> Ptr [NeedsGil];
    NewClosure = function::new_closure(lifted: Ptr, environment: Ptr, stub: Ptr) -> Ptr [NeedsGil];
    StartGenerator = generators::start_generator(
        resume: Ptr, bytes: U64, owning_slots: U64, names: Ptr, converts_stop: I32, arguments: Ptr
    ) -> Ptr [NeedsGil];
    TextData = strings::text_data(text: Ptr) -> Ptr [];
    TextWidth = strings::text_width(text: Ptr) -> I32 [];

    BeginHandler = exceptions::begin_handler(slots: Ptr) [NeedsGil];
    BeginHandlerDetached = exceptions::begin_handler_detached(slots: Ptr) [CallsPython];
    SuspendHandler = exceptions::suspend_handler(slots: Ptr) [NeedsGil];
    ResumeHandler = exceptions::resume_handler(slots: Ptr) [NeedsGil];
    CheckStack = exceptions::check_stack(
        bytes: U64, token: Ptr, name: Ptr, is_noexcept: I32
    ) -> Ptr [CallsPython];
    EndHandler = exceptions::end_handler(slots: Ptr) [NeedsGil];
    EndHandlerDetached = exceptions::end_handler_detached(slots: Ptr) [CallsPython];
    EnterContext = exceptions::enter_context(manager: Ptr, exit: Ptr) -> Ptr [NeedsGil];
    ExitContext = exceptions::exit_context(exit: Ptr, exception: Ptr) -> I32 [NeedsGil];
    FailAt = exceptions::fail_at(module: Ptr, site: U32) [NeedsGil];
    FailAtDetached = exceptions::fail_at_detached(module: Ptr, site: U32) [CallsPython];
    CallProfiled = events::call_profiled(module: Ptr, site: U32, code: Ptr, frame: Ptr, outcome: U32) -> I32 [CallsPython];
    FindObservers = events::find_observers() [NeedsGil];
    TraceLine = events::trace_line(module: Ptr, site: U32) -> I32 [CallsPython];
    FindExit = exceptions::find_exit(manager: Ptr, exit: Ptr) -> I32 [NeedsGil];
    KeepFirstException = exceptions::keep_first_exception(record: Ptr, iteration: I64) [CallsPython];
    Raise = exceptions::raise(value: Ptr, cause: Ptr) [NeedsGil];
    RaiseKeptException = exceptions::raise_kept_exception(record: Ptr) [CallsPython];
    Reraise = exceptions::reraise() [NeedsGil];
    ResumeException = exceptions::resume_exception(slots: Ptr) [CallsPython];
    WriteUnraisable = exceptions::write_unraisable(function: Ptr, prints: I32) [CallsPython];

    Claim = gil::claim(word: Ptr) -> I32 [Locks];
    GiveGil = gil::give_gil(token: I32) [NeedsGil, Unlocks];
    HasException = gil::has_exception() -> I32 [];
    ReleaseGilIfHeld = gil::release_gil_if_held() -> Ptr [];
    RestoreGilIfHeld = gil::restore_gil_if_held(state: Ptr) [CallsPython];
    TakeGil = gil::take_gil() -> I32 [CallsPython, Locks];
    TeamSize = gil::team_size(requested: I64) -> I64 [];
    MaxThreads = libraries::max_threads() -> I32 [LoopInvariant];
    SetThreads = libraries::set_threads(count: I32) [];

    AllocateObject = names::allocate(class: Ptr) -> Ptr [NeedsGil];
    DeleteGlobal = names::delete_global(globals: Ptr, name: Ptr) -> I32 [NeedsGil];
    ImportFrom = names::import_from(module: Ptr, name: Ptr) -> Ptr [NeedsGil];
    IsInstance = names::is_instance(object: Ptr, class: Ptr) -> I32 [NeedsGil];
    LoadGlobal = names::load_global(dicts: Ptr, name: Ptr, cache: Ptr) -> Ptr [NeedsGil];

    Add = numbers::add(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    AddInPlace = numbers::add_in_place(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    Compare = numbers::compare(a: Ptr, b: Ptr, op: I32) -> I32 [NeedsGil];
    ComplexPower = numbers::complex_power(parts: Ptr) [];
    Multiply = numbers::multiply(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    MultiplyInPlace = numbers::multiply_in_place(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    Power = numbers::power(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PowerInPlace = numbers::power_in_place(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    SmallInteger = numbers::small_integer(object: Ptr) -> I64 [NeedsGil];
    Subtract = numbers::subtract(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    SubtractInPlace = numbers::subtract_in_place(a: Ptr, b: Ptr) -> Ptr [NeedsGil];

    ComputeExtended = extended::compute as compute_extended(operation: U32, values: Ptr) [];
    GiveExtended = extended::give_result as give_extended(place: Ptr) [];
    TakeExtended = extended::take_result as take_extended(place: Ptr) [];

    IsMutexLocked = mutex::is_mutex_locked(word: Ptr) -> I32 [];
    LockMutex = mutex::lock_mutex(word: Ptr) [CallsPython, Locks];
    UnlockMutex = mutex::unlock_mutex(word: Ptr) [Unlocks];

    Assign = references::assign(slot: Ptr, borrowed: Ptr) [NeedsGil];
    AssignOwner = references::assign_owner(slot: Ptr, owner: Ptr) [CallsPython];
    Clear = references::clear(slot: Ptr) [NeedsGil];
    ClearAll = references::clear_all(slots: Ptr, count: I64) [NeedsGil];
    ClearAllDetached = references::clear_all_detached(slots: Ptr, count: I64) [CallsPython];
    Collapse = references::collapse(slots: Ptr, count: I64) [NeedsGil];
    Leave = references::leave(slots: Ptr, count: I64) -> Ptr [NeedsGil];
    ReferenceCount = references::reference_count(object: Ptr) -> I64 [NeedsGil];
    Transfer = references::transfer(slot: Ptr, source: Ptr) [NeedsGil];

    AddToVariable = strings::add_to_variable(slot: Ptr, left: Ptr, right: Ptr) -> Ptr [NeedsGil];
    FormatValue = strings::format_value(value: Ptr, conversion: I32, format: Ptr) -> Ptr [NeedsGil];
    JoinStrings = strings::join_strings(items: Ptr, count: I64) -> Ptr [NeedsGil];

    ConvertObject = convert::convert_object(module: Ptr, shape: Ptr, object: Ptr) -> Ptr [NeedsGil];
    FromObject = convert::from_object(
        module: Ptr, shape: Ptr, object: Ptr, out: Ptr
    ) -> I32 [NeedsGil];
    ToObject = convert::to_object(module: Ptr, shape: Ptr, value: Ptr) -> Ptr [NeedsGil];

    ViewAllocate = allocation::allocate as view_allocate(
        module: Ptr, shape: Ptr, itemsize: I64, format: Ptr, mode: Ptr
    ) -> Ptr [NeedsGil];
    ViewAssign = copy::assign as view_assign(
        shape: Ptr, to: Ptr, from: Ptr, from_ndim: I32
    ) -> I32 [CallsPython];
    ViewCopy = copy::copy as view_copy(shape: Ptr, from: Ptr, to: Ptr) -> I32 [NeedsGil];
    ViewRelease = owner::release as view_release(owner: Ptr) [CallsPython];
    ViewRetain = owner::retain as view_retain(owner: Ptr) [];
    ViewWrap = owner::wrap as view_wrap(shape: Ptr, value: Ptr, free: Ptr) -> I32 [NeedsGil];
}

// CPython's C API, as PyO3 declares it.
cpython "" {
    PyDecRef = ffi::Py_DecRef(object: Ptr) [NeedsGil];
    PyIncRef = ffi::Py_IncRef(object: Ptr) [NeedsGil];
    PyByteArrayAsString = ffi::PyByteArray_AsString(array: Ptr) -> Ptr [NeedsGil];
    PyByteArrayFromStringAndSize =
        ffi::PyByteArray_FromStringAndSize(bytes: Ptr, size: I64) -> Ptr [NeedsGil];
    PyBytesFromStringAndSize =
        ffi::PyBytes_FromStringAndSize(bytes: Ptr, size: I64) -> Ptr [NeedsGil];
    PyCellNew = ffi::PyCell_New(value: Ptr) -> Ptr [NeedsGil];
    PyCellSet = ffi::PyCell_Set(cell: Ptr, value: Ptr) -> I32 [NeedsGil];
    PyDictNew = ffi::PyDict_New() -> Ptr [NeedsGil];
    PyDictSetItem = ffi::PyDict_SetItem(dict: Ptr, key: Ptr, value: Ptr) -> I32 [NeedsGil];
    PyErrGivenExceptionMatches =
        ffi::PyErr_GivenExceptionMatches(exception: Ptr, class: Ptr) -> I32 [NeedsGil];
    PyErrOccurred = ffi::PyErr_Occurred() -> Ptr [NeedsGil];
    PyErrSetHandledException = ffi::PyErr_SetHandledException(exception: Ptr) [NeedsGil];
    PyErrWarnExplicit = ffi::PyErr_WarnExplicit(
        category: Ptr, message: Ptr, file: Ptr, line: I32, module: Ptr, registry: Ptr
    ) -> I32 [NeedsGil];
    PyEvalRestoreThread = ffi::PyEval_RestoreThread(state: Ptr) [CallsPython];
    PyEvalSaveThread = ffi::PyEval_SaveThread() -> Ptr [NeedsGil];
    PyFloatFromDouble = ffi::PyFloat_FromDouble(value: F64) -> Ptr [NeedsGil];
    PyImportImport = ffi::PyImport_Import(name: Ptr) -> Ptr [NeedsGil];
    PyImportImportModuleLevelObject = ffi::PyImport_ImportModuleLevelObject(
        name: Ptr, globals: Ptr, locals: Ptr, members: Ptr, level: I32
    ) -> Ptr [NeedsGil];
    PyListAppend = ffi::PyList_Append(list: Ptr, item: Ptr) -> I32 [NeedsGil];
    PyListAsTuple = ffi::PyList_AsTuple(list: Ptr) -> Ptr [NeedsGil];
    PyLongFromLong = ffi::PyLong_FromLong(value: I64) -> Ptr [NeedsGil];
    PyLongFromSizeT = ffi::PyLong_FromSize_t(value: U64) -> Ptr [NeedsGil];
    PyNumberAnd = ffi::PyNumber_And(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberFloat = ffi::PyNumber_Float(object: Ptr) -> Ptr [NeedsGil];
    PyNumberFloorDivide = ffi::PyNumber_FloorDivide(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInPlaceAnd = ffi::PyNumber_InPlaceAnd(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInPlaceFloorDivide = ffi::PyNumber_InPlaceFloorDivide(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInPlaceLshift = ffi::PyNumber_InPlaceLshift(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInPlaceMatrixMultiply =
        ffi::PyNumber_InPlaceMatrixMultiply(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInPlaceOr = ffi::PyNumber_InPlaceOr(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInPlaceRemainder = ffi::PyNumber_InPlaceRemainder(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInPlaceRshift = ffi::PyNumber_InPlaceRshift(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInPlaceTrueDivide = ffi::PyNumber_InPlaceTrueDivide(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInPlaceXor = ffi::PyNumber_InPlaceXor(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberInvert = ffi::PyNumber_Invert(object: Ptr) -> Ptr [NeedsGil];
    PyNumberLshift = ffi::PyNumber_Lshift(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberMatrixMultiply = ffi::PyNumber_MatrixMultiply(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberNegative = ffi::PyNumber_Negative(object: Ptr) -> Ptr [NeedsGil];
    PyNumberOr = ffi::PyNumber_Or(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberPositive = ffi::PyNumber_Positive(object: Ptr) -> Ptr [NeedsGil];
    PyNumberRemainder = ffi::PyNumber_Remainder(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberRshift = ffi::PyNumber_Rshift(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberTrueDivide = ffi::PyNumber_TrueDivide(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyNumberXor = ffi::PyNumber_Xor(a: Ptr, b: Ptr) -> Ptr [NeedsGil];
    PyObjectCall =
        ffi::PyObject_Call(function: Ptr, arguments: Ptr, keywords: Ptr) -> Ptr [NeedsGil];
    PyObjectDelItem = ffi::PyObject_DelItem(container: Ptr, key: Ptr) -> I32 [NeedsGil];
    PyObjectGetAttr = ffi::PyObject_GetAttr(object: Ptr, name: Ptr) -> Ptr [NeedsGil];
    PyObjectHash = ffi::PyObject_Hash(object: Ptr) -> I64 [NeedsGil];
    PyObjectIsInstance = ffi::PyObject_IsInstance(object: Ptr, class: Ptr) -> I32 [NeedsGil];
    PyObjectIsTrue = ffi::PyObject_IsTrue(object: Ptr) -> I32 [NeedsGil];
    PyObjectRichCompare = ffi::PyObject_RichCompare(a: Ptr, b: Ptr, op: I32) -> Ptr [NeedsGil];
    PyObjectSetAttr = ffi::PyObject_SetAttr(object: Ptr, name: Ptr, value: Ptr) -> I32 [NeedsGil];
    PyObjectSize = ffi::PyObject_Size(object: Ptr) -> I64 [NeedsGil];
    PySequenceTuple = ffi::PySequence_Tuple(iterable: Ptr) -> Ptr [NeedsGil];
    PySetAdd = ffi::PySet_Add(set: Ptr, item: Ptr) -> I32 [NeedsGil];
    PySetNew = ffi::PySet_New(iterable: Ptr) -> Ptr [NeedsGil];
    PySliceNew = ffi::PySlice_New(start: Ptr, stop: Ptr, step: Ptr) -> Ptr [NeedsGil];
    PyUnicodeDecode =
        ffi::PyUnicode_Decode(bytes: Ptr, size: I64, codec: Ptr, errors: Ptr) -> Ptr [NeedsGil];
    PyUnicodeFromOrdinal = ffi::PyUnicode_FromOrdinal(code: I32) -> Ptr [NeedsGil];
    PyUnicodeReadChar = ffi::PyUnicode_ReadChar(text: Ptr, index: I64) -> U32 [NeedsGil];
}

// The C library, as the `libc` crate declares it.
libc "" {
    Calloc = libc::calloc(count: U64, size: U64) -> Ptr [];
    ErrnoLocation = libc::__errno_location() -> Ptr [];
    Free = libc::free(block: Ptr) [];
    Malloc = libc::malloc(size: U64) -> Ptr [];
    Memcpy = libc::memcpy(to: Ptr, from: Ptr, bytes: U64) -> Ptr [Copies, MayBlock];
    Memmove = libc::memmove(to: Ptr, from: Ptr, bytes: U64) -> Ptr [Copies, MayBlock];
    Memset = libc::memset(to: Ptr, byte: I32, bytes: U64) -> Ptr [Copies, MayBlock];
    Strlen = libc::strlen(text: Ptr) -> U64 [MayBlock];
}

// C functions that no crate declares, so nothing checks these rows.
undeclared "" {
    Pow = math::pow(base: F64, exponent: F64) -> F64 [];
    Powf = math::powf(base: F32, exponent: F32) -> F32 [];
    PyThreadAcquireLock = pythread::PyThread_acquire_lock(
        lock: Ptr, waits: I32
    ) -> I32 [Locks, MayBlock];
    PyThreadReleaseLock = pythread::PyThread_release_lock(lock: Ptr) [Unlocks];
}

    }};
}
