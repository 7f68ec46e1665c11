# <stdio.h>

cdef enum:
    EOF = -1
    SEEK_SET, SEEK_CUR, SEEK_END
    BUFSIZ = 8192

cdef extern from "<stdio.h>" nogil:
    ctypedef struct FILE
    FILE *stdin
    FILE *stdout
    FILE *stderr

    FILE *fopen(const char *path, const char *mode)
    FILE *fdopen(int descriptor, const char *mode)
    FILE *freopen(const char *path, const char *mode, FILE *file)
    FILE *tmpfile()
    FILE *popen(const char *command, const char *mode)
    int pclose(FILE *file)
    int rename(const char *old, const char *new)
    void clearerr(FILE *file)
    int getc(FILE *file)
    int getchar()
    int putc(int character, FILE *file)
    int ungetc(int character, FILE *file)
    int fclose(FILE *file)
    int fflush(FILE *file)
    int feof(FILE *file)
    int ferror(FILE *file)
    int fileno(FILE *file)
    int fseek(FILE *file, long offset, int whence)
    long ftell(FILE *file)
    void rewind(FILE *file)
    size_t fread(void *items, size_t size, size_t count, FILE *file)
    size_t fwrite(const void *items, size_t size, size_t count, FILE *file)
    int fgetc(FILE *file)
    int fputc(int character, FILE *file)
    char *fgets(char *line, int size, FILE *file)
    Py_ssize_t getline(char **line, size_t *size, FILE *file)
    int fputs(const char *text, FILE *file)
    int puts(const char *text)
    int putchar(int character)
    void perror(const char *prefix)
    int remove(const char *path)
    int printf(const char *format, ...)
    int fprintf(FILE *file, const char *format, ...)
    int sprintf(char *text, const char *format, ...)
    int snprintf(char *text, size_t size, const char *format, ...)
    int fscanf(FILE *file, const char *format, ...)
    int sscanf(const char *text, const char *format, ...)
