/* Reading a data set's file. See records.h. */
#include "front/grade/records.h"

#include "base/gzip.h"
#include "base/io.h"

#define FILE_MAX ASB_GIB
#define SPACES " \t\r\n"

/* Enough for a million samples of a few keys each. */
enum { ARRAY_VALUES_MAX = 8000000 };

typedef struct {
    const char *name;
    asb_record_fn *take;
    void *userdata;
    size_t count;
} reader;

static int check_size(void *userdata, size_t size)
{
    (void)userdata;
    return size > FILE_MAX ? -EFBIG : 0;
}

static int read_text(int fd, const char *name, asb_buf *text, asb_error *err)
{
    int r = asb_read_all(fd, FILE_MAX, text);
    if (r == 0 && asb_skip_prefix(asb_buf_str(text), "\x1f\x8b")) {
        ASB_AUTO_BUF asb_buf packed = ASB_TAKE(*text, (asb_buf){ 0 });
        r = asb_gunzip(packed.data, packed.size, check_size, NULL, text);
        if (r == -ENOTSUP)
            return asb_fail(err, r, "install zlib (Debian: zlib1g), or unpack the file",
                            "cannot read '%s', which is gzip", name);
        if (r == -EINVAL)
            return asb_usage(err, "copy or download it again",
                             "'%s' is gzip that is damaged or cut short", name);
    }
    if (r == -EFBIG)
        return asb_usage(err, "split it", "'%s' holds more than 1 GiB", name);
    return r < 0 ? asb_usage_errno(err, r, "cannot read '%s'", name) : 0;
}

static int check_format(const asb_buf *text, const char *name, asb_error *err)
{
    static const char to_utf8[] = "convert it with `iconv -f UTF-16 -t UTF-8`";
    static const struct {
        const char *magic, *format, *remedy;
    } formats[] = {
        { "\xff\xfe", "UTF-16", to_utf8 },
        { "\xfe\xff", "UTF-16", to_utf8 },
        { "\x28\xb5\x2f\xfd", "Zstandard", "unpack it with `unzstd`" },
        { "PK\x03\x04", "a zip archive", "unpack it with `unzip`" },
        { "PAR1", "Parquet", "write it out with `to_json(FILE)` in Hugging Face's datasets" },
    };
    for (size_t i = 0; i < ASB_COUNT(formats); i++)
        if (asb_skip_prefix(asb_buf_str(text), formats[i].magic))
            return asb_usage(err, formats[i].remedy, "'%s' is %s, not JSON in UTF-8", name,
                             formats[i].format);
    return 0;
}

static int blame(const reader *in, const char *unit, size_t number, asb_error *err)
{
    const asb_error cause = *err;
    return asb_error_of(err, cause.kind, cause.code, false, cause.hint, "'%s', %s %zu: %s",
                        in->name, unit, number, cause.message);
}

static int take_record(reader *in, const asb_value *record, asb_error *err)
{
    if (record->type != ASB_VALUE_OBJECT)
        return asb_usage(err, NULL, "expected a JSON object");
    in->count++;
    return in->take(in->userdata, record, err);
}

static int read_array(reader *in, const asb_buf *text, asb_error *err)
{
    ASB_AUTO_DOCUMENT asb_document document = { 0 };
    int r = asb_document_parse(text->data, text->size, ARRAY_VALUES_MAX, &document, err);
    if (r < 0) {
        const asb_error cause = *err;
        return asb_error_of(err, cause.kind, r, false, "write one JSON array, or JSON Lines",
                            "'%s': %s", in->name, cause.message);
    }
    size_t number = 0;
    ASB_VALUE_FOREACH(record, document.root) {
        number++;
        if (take_record(in, record, err) < 0)
            return blame(in, "item", number, err);
    }
    return 0;
}

static int read_line(reader *in, const char *line, size_t size, asb_error *err)
{
    ASB_AUTO_DOCUMENT asb_document document = { 0 };
    int r = asb_document_parse(line, size, ASB_JSON_VALUES_MAX, &document, err);
    if (r == -EINVAL)
        asb_error_hint(err, "write one JSON object on each line (`jq -c .`), or one JSON array");
    if (r < 0)
        return r;
    return take_record(in, document.root, err);
}

/* Files that were joined with `cat` have a byte-order mark on later lines too. */
static const char *skip_mark(const char *text)
{
    const char *rest = asb_skip_prefix(text, "\xef\xbb\xbf");
    return rest ? rest : text;
}

static int read_lines(reader *in, const asb_buf *text, asb_error *err)
{
    const char *at = asb_buf_str(text), *end = at + text->size;
    for (size_t number = 1; at < end; number++) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *line_end = newline ? newline : end;
        at = skip_mark(at);
        const bool blank = at + strspn(at, " \t\r") == line_end;
        if (!blank && read_line(in, at, (size_t)(line_end - at), err) < 0)
            return blame(in, "line", number, err);
        at = line_end + 1;
    }
    return 0;
}

int asb_records_read(int fd, const char *name, asb_record_fn *take, void *userdata, asb_error *err)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    int r = read_text(fd, name, &text, err);
    if (r == 0)
        r = check_format(&text, name, err);
    if (r < 0)
        return r;

    reader in = { name, take, userdata };
    const char *start = skip_mark(asb_buf_str(&text));
    if (start[strspn(start, SPACES)] == '[')
        r = read_array(&in, &text, err);
    else
        r = read_lines(&in, &text, err);
    if (r == 0 && in.count == 0)
        return asb_usage(err, NULL, "'%s' holds no records", name);
    return r;
}
