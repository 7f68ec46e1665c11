# <string.h>

ctypedef const char const_char
ctypedef const unsigned char const_uchar
ctypedef const void const_void

cdef extern from "<string.h>" nogil:
    void *memcpy(void *pto, const void *pfrom, size_t size)
    void *memmove(void *pto, const void *pfrom, size_t size)
    void *memset(void *block, int c, size_t size)
    void *memchr(const void *block, int c, size_t size)
    void *memrchr(const void *block, int c, size_t size)
    int memcmp(const void *a, const void *b, size_t size)
    size_t strlen(const char *text)
    size_t strnlen(const char *text, size_t size)
    char *strcpy(char *target, const char *source)
    char *strncpy(char *target, const char *source, size_t size)
    char *strcat(char *target, const char *source)
    char *strncat(char *target, const char *source, size_t size)
    char *strdup(const char *text)
    char *strndup(const char *text, size_t size)
    int strcmp(const char *a, const char *b)
    int strncmp(const char *a, const char *b, size_t size)
    int strcasecmp(const char *a, const char *b)
    int strncasecmp(const char *a, const char *b, size_t size)
    int strcoll(const char *a, const char *b)
    char *strchr(const char *text, int character)
    char *strrchr(const char *text, int character)
    char *strstr(const char *haystack, const char *needle)
    char *strcasestr(const char *haystack, const char *needle)
    char *strpbrk(const char *text, const char *characters)
    size_t strspn(const char *text, const char *characters)
    size_t strcspn(const char *text, const char *characters)
    char *strtok(char *text, const char *separators)
    char *strsep(char **text, const char *separators)
    char *strerror(int number)
