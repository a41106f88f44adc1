/* NumPy's .npy files, for tensors whose type and shape are known. */

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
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

/* How a file holds its elements. */
typedef struct {
    char kind; /* 'f', 'i', 'u', 'b', or 'V' for raw bytes */
    size_t size;
    int is_big_endian, by_columns;
} storage;

#define HIGHEST_RANK 64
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
    snprintf(name, sizeof name, "%s%s%d", descr[0] == '>' ? "big-endian " : "", kind, 8 * (int)(strtol(descr + 2, NULL, 10) % 100));
    return name;
}

/* Its size is 0 unless it is one of 1, 2, 4 or 8 bytes. */
static storage storage_of(const char *descr) {
    const int is_plain = strchr("<>|=", descr[0]) && descr[2] && strchr("1248", descr[2]) && !descr[3];
    const size_t size = is_plain ? (size_t)(descr[2] - '0') : 0;
    /* np.save calls float8_e5m2 '<f1', which np.load does not know. */
    return (storage){descr[1] == 'f' && size == 1 ? 'V' : descr[1], size, descr[0] == '>' && descr[1] != 'V', 0};
}

static int is_integer(storage s) { return s.size && (s.kind == 'i' || s.kind == 'u'); }
static int is_wide_float(storage s) { return s.kind == 'f' && s.size >= 4; }
static int same_type(storage a, storage b) { return a.kind == b.kind && a.size == b.size; }

static storage checked_header(const char *path, const char *header, const tensor *t) {
    char quoted[32], order[8], shape[1024];
    if (!header_field(header, "'descr'", '\'', quoted, sizeof quoted) || quoted[0] != '\'' || strlen(quoted) < 4 ||
        !header_field(header, "'fortran_order'", 'e', order, sizeof order) ||
        !header_field(header, "'shape'", ')', shape, sizeof shape))
        quit(1, "'%s' does not hold a plain array; %s must be %s %s", path, t->title, t->dtype, t->shape);
    char *descr = quoted + 1;
    descr[strlen(descr) - 1] = 0;
    storage given = storage_of(descr), wanted = storage_of(t->descr);
    const int converts = (is_integer(given) && is_integer(wanted)) || (is_wide_float(given) && is_wide_float(wanted));
    if (!(converts || same_type(given, wanted)) || !same_shape(shape, t->shape))
        quit(1, "%s must be %s %s, and '%s' holds %s %s", t->title, t->dtype, t->shape, path, dtype_name(descr), shape);
    given.by_columns = !strcmp(order, "True");
    if (!given.by_columns && strcmp(order, "False")) quit(1, "the header of '%s' is damaged", path);
    return given;
}

/* From the bits of a file's element to those of the tensor's. What does not fit is refused. */
static uint64_t converted(uint64_t bits, storage given, storage wanted, const char *path, const tensor *t) {
    if (same_type(given, wanted)) return bits;
    if (given.kind == 'f') {
        union { uint64_t bits; double wide; float narrow; } from = {bits}, to = {0};
        if (wanted.size == 8) return to.wide = from.narrow, to.bits;
        to.narrow = (float)from.wide;
        if (isinf(to.narrow) && !isinf(from.wide))
            quit(1, "%s must be %s, which cannot hold the value %g of '%s'", t->title, t->dtype, from.wide, path);
        return to.bits;
    }
    const int is_negative = given.kind == 'i' && bits >> (8 * given.size - 1);
    if (is_negative) bits |= UINT64_MAX << (8 * given.size - 1);
    const uint64_t highest = UINT64_MAX >> (64 - 8 * wanted.size + (wanted.kind == 'i'));
    if (is_negative ? wanted.kind == 'u' || ~bits > highest : bits > highest)
        quit(1, "%s must be %s, which cannot hold the value %s%llu of '%s'", t->title, t->dtype, is_negative ? "-" : "",
             (unsigned long long)(is_negative ? -bits : bits), path);
    return bits;
}

/* Where the element that Fortran's order puts at `k` lies in C's. */
static size_t by_rows(size_t k, const size_t *sizes, int rank) {
    size_t index = 0;
    for (int axis = 0; axis < rank; k /= sizes[axis++]) index = index * sizes[axis] + k % sizes[axis];
    return index;
}

/* Gives the number of bytes that it has read. Every board is little-endian. */
static size_t read_elements(FILE *file, storage given, const char *path, const tensor *t) {
    const storage wanted = storage_of(t->descr);
    if (same_type(given, wanted) && !given.is_big_endian && !given.by_columns) return fread(t->data, 1, t->bytes, file);
    size_t sizes[HIGHEST_RANK], bytes = 0;
    int rank = 0;
    for (char *rest = (char *)t->shape; rank < HIGHEST_RANK && (rest = strpbrk(rest, "0123456789"));)
        sizes[rank++] = strtoul(rest, &rest, 10);
    for (size_t k = 0; k < t->bytes / wanted.size; k++) {
        uint64_t bits = 0;
        const size_t got = fread(&bits, 1, given.size, file);
        bytes += got;
        if (got < given.size) break;
        if (given.is_big_endian) bits = __builtin_bswap64(bits) >> (64 - 8 * given.size);
        bits = converted(bits, given, wanted, path, t);
        memcpy((char *)t->data + (given.by_columns ? by_rows(k, sizes, rank) : k) * wanted.size, &bits, wanted.size);
    }
    return bytes;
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
    const storage given = checked_header(path, header, t);
    const size_t needed = t->bytes / storage_of(t->descr).size * given.size, bytes = read_elements(file, given, path, t);
    if (bytes < needed) quit(1, "'%s' is cut short: it has %zu of its array's %zu bytes", path, bytes, needed);
    if (fgetc(file) != EOF) quit(1, "'%s' is longer than its array's %zu bytes", path, needed);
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
