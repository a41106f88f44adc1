/* NumPy's .npy files, for tensors whose type and shape are known. */

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *title, *dtype;
    const char *descr, *shape; /* as a file's header has them */
    size_t bytes;
    void *data;
} tensor;

#define NPY_MAGIC "\x93NUMPY"
#define LONGEST_HEADER 65535

__attribute__((noreturn, format(printf, 2, 3))) static void quit(int status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    exit(status);
}

/* What follows the key in the header's dictionary, up to and with the first `last`. */
static int header_field(const char *header, const char *key, char last, char *value, size_t size) {
    const char *start = strstr(header, key);
    if (!start || !(start = strchr(start, ':'))) return 0;
    start += 1 + strspn(start + 1, " ");
    const char *end = *start ? strchr(start + 1, last) : NULL;
    if (!end || (size_t)(end - start) + 2 > size) return 0;
    memcpy(value, start, (size_t)(end - start) + 1);
    value[end - start + 1] = 0;
    for (; *value; value++)
        if (*value < ' ' || *value > '~') return 0;
    return 1;
}

static int same_shape(const char *a, const char *b) {
    for (;;) {
        a += strspn(a, "(), "), b += strspn(b, "(), ");
        const size_t digits = strspn(a, "0123456789");
        if (!digits) return !*a && !*b;
        if (digits != strspn(b, "0123456789") || strncmp(a, b, digits)) return 0;
        a += digits, b += digits;
    }
}

/* As NumPy names it: '<f4' is float32. */
static const char *dtype_name(const char *descr) {
    static char name[48];
    const char *kind = descr[1] == 'f' ? "float" : descr[1] == 'i' ? "int" : descr[1] == 'u' ? "uint" : NULL;
    if (!kind) return descr[1] == 'b' ? "bool" : descr;
    snprintf(name, sizeof name, "%s%s%d", descr[0] == '>' ? "big-endian " : "", kind, 8 * (atoi(descr + 2) % 100));
    return name;
}

static void check_header(const char *path, const char *header, const tensor *t) {
    char quoted[32], order[8], shape[1024];
    if (!header_field(header, "'descr'", '\'', quoted, sizeof quoted) || quoted[0] != '\'' || strlen(quoted) < 4 ||
        !header_field(header, "'fortran_order'", 'e', order, sizeof order) ||
        !header_field(header, "'shape'", ')', shape, sizeof shape))
        quit(1, "'%s' does not hold a plain array; %s must be %s %s", path, t->title, t->dtype, t->shape);
    char *descr = quoted + 1;
    descr[strlen(descr) - 1] = 0;
    if (descr[0] == '>' || strcmp(descr + 1, t->descr + 1) || !same_shape(shape, t->shape))
        quit(1, "%s must be %s %s, and '%s' holds %s %s", t->title, t->dtype, t->shape, path, dtype_name(descr), shape);
    if (strcmp(order, "False"))
        quit(1, "'%s' is in Fortran order, and %s must be in C order; save np.ascontiguousarray of it", path, t->title);
}

static void read_tensor(const char *path, const tensor *t) {
    static char header[LONGEST_HEADER + 1];
    unsigned char start[12] = {0};
    FILE *file = fopen(path, "rb");
    const size_t got = file ? fread(start, 1, 10, file) : 0;
    if (!file || ferror(file)) quit(1, "cannot read '%s': %s", path, strerror(errno));
    if (got < 10 || memcmp(start, NPY_MAGIC, 6) || start[6] < 1 || start[6] > 3)
        quit(1, "'%s' is not an .npy file; write it with np.save", path);
    const size_t length = start[8] | (size_t)start[9] << 8;
    if ((start[6] > 1 && fread(start + 10, 1, 2, file) < 2) || start[10] || start[11] || fread(header, 1, length, file) < length)
        quit(1, "the header of '%s' is damaged", path);
    header[length] = 0;
    check_header(path, header, t);
    const size_t bytes = fread(t->data, 1, t->bytes, file);
    if (bytes < t->bytes) quit(1, "'%s' is cut short: it has %zu of its array's %zu bytes", path, bytes, t->bytes);
    if (fgetc(file) != EOF) quit(1, "'%s' is longer than its array's %zu bytes", path, t->bytes);
    fclose(file);
}

/* A plain file appears whole, by a rename. A pipe, a link or /dev/null is written in place. */
static void write_tensor(const char *path, const tensor *t) {
    char header[2048], draft[4200];
    int length = snprintf(header, sizeof header - 64, "{'descr': '%s', 'fortran_order': False, 'shape': %s, }", t->descr, t->shape);
    while ((10 + length + 1) % 64) header[length++] = ' ';
    header[length++] = '\n';
    const unsigned char sizes[] = {1, 0, (unsigned char)length, (unsigned char)(length >> 8)};
    struct stat status;
    const int in_place = !lstat(path, &status) && !S_ISREG(status.st_mode);
    snprintf(draft, sizeof draft, "%s.%d.part", path, (int)getpid());
    FILE *file = fopen(in_place ? path : draft, "wb");
    if (file && fwrite(NPY_MAGIC, 6, 1, file) && fwrite(sizes, 4, 1, file) && fwrite(header, (size_t)length, 1, file) &&
        fwrite(t->data, 1, t->bytes, file) == t->bytes && !fclose(file) && (in_place || !rename(draft, path)))
        return;
    const int cause = errno;
    remove(draft);
    quit(1, "cannot write '%s': %s", path, strerror(cause));
}
