from libcpp cimport bool
from libcpp._shared cimport _Indexed, _Iterator

cdef extern from "<string>" namespace "std" nogil:
    const size_t npos "std::string::npos"

    cppclass string(_Indexed[char, string]):
        cppclass iterator(_Iterator[char, iterator]):
            pass
        cppclass const_iterator(_Iterator[char, const_iterator]):
            pass
        cppclass reverse_iterator(_Iterator[char, reverse_iterator]):
            pass
        string() except +
        string(const string &) except +
        string(const string &, size_t, size_t) except +
        string(const char *) except +
        string(const char *, size_t) except +
        string(size_t, char) except +
        const char *c_str()
        const char *data()
        size_t length()
        size_t capacity()
        void reserve(size_t) except +
        string &assign(const string &) except +
        string &assign(const char *, size_t) except +
        string &append(const string &) except +
        string &append(const char *, size_t) except +
        string &append(size_t, char) except +
        string &insert(size_t, const string &) except +
        string &replace(size_t, size_t, const string &) except +
        string &erase(size_t start, size_t count=*) except +
        string substr(size_t start=*, size_t count=*) except +
        int compare(const string &)
        int compare(size_t, size_t, const string &) except +
        size_t find(const string &text, size_t start=*)
        size_t find(char character, size_t start=*)
        size_t rfind(const string &text, size_t start=*)
        size_t rfind(char character, size_t start=*)
        size_t find_first_of(const string &text, size_t start=*)
        size_t find_first_of(char character, size_t start=*)
        size_t find_first_not_of(const string &text, size_t start=*)
        size_t find_first_not_of(char character, size_t start=*)
        size_t find_last_of(const string &text, size_t start=*)
        size_t find_last_of(char character, size_t start=*)
        size_t find_last_not_of(const string &text, size_t start=*)
        size_t find_last_not_of(char character, size_t start=*)
        string operator+(const string &) except +
        string operator+(char) except +

    string to_string(long) except +
    string to_string(unsigned long) except +
    string to_string(double) except +
    int stoi(const string &) except +
    long stol(const string &) except +
    double stod(const string &) except +
