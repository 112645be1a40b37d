/* A YAML writer for the few shapes that manifests need. */
#include "front/export/yaml.h"

#include <strings.h>

#include "base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool is_plain(const char *text)
{
    static const char *const reserved[] = { "y",   "n",    "yes",   "no",  "on",
                                            "off", "true", "false", "null" };
    for (size_t i = 0; i < ASB_COUNT(reserved); i++)
        if (strcasecmp(text, reserved[i]) == 0)
            return false;
    return strspn(text, LETTERS "/") > 0 && text[strspn(text, LETTERS "0123456789/._-")] == '\0';
}

/* JSON's quoting will not do: YAML has no surrogate pairs, and more line breaks than JSON. */
static void write_string(asb_buf *out, const char *text)
{
    if (is_plain(text)) {
        asb_buf_add_str(out, text);
        return;
    }
    asb_buf_add_str(out, "\"");
    for (size_t left = strlen(text); left > 0;) {
        size_t length = ASB_MAX(asb_utf8_length(text, left), 1);
        unsigned point = (unsigned char)text[0] & (length == 1 ? 0xffU : 0x7fU >> length);
        for (size_t i = 1; i < length; i++)
            point = point << 6 | ((unsigned char)text[i] & 0x3fU);
        if (point == '"' || point == '\\')
            asb_buf_printf(out, "\\%c", text[0]);
        else if (point >= ' ' && point <= '~')
            asb_buf_add(out, text, 1);
        else
            asb_buf_printf(out, point > 0xffff ? "\\U%08x" : "\\u%04x", point);
        text += length;
        left -= length;
    }
    asb_buf_add_str(out, "\"");
}

static void write_scalar(asb_buf *out, const json_t *value)
{
    if (json_is_string(value))
        write_string(out, json_string_value(value));
    else if (json_is_integer(value))
        asb_buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_boolean(value))
        asb_buf_add_str(out, json_is_true(value) ? "true" : "false");
    else
        asb_buf_add_str(out, json_is_array(value) ? "[]" : "{}");
    asb_buf_add_str(out, "\n");
}

static bool is_block(const json_t *value)
{
    return json_object_size(value) > 0 || json_array_size(value) > 0;
}

/* Writes a value whose first line is already indented. It recurses only over our own objects. */
static void write_value(asb_buf *out, json_t *value, int indent) // NOLINT(misc-no-recursion)
{
    if (!is_block(value)) {
        write_scalar(out, value);
        return;
    }
    size_t index = 0;
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member) {
        asb_buf_printf(out, "%*s", index++ ? indent : 0, "");
        write_string(out, key);
        if (is_block(member))
            asb_buf_printf(out, ":\n%*s", indent + 2, "");
        else
            asb_buf_add_str(out, ": ");
        write_value(out, member, indent + 2);
    }
    json_array_foreach(value, index, member) {
        asb_buf_printf(out, "%*s- ", index ? indent : 0, "");
        write_value(out, member, indent + 2);
    }
}

void asb_yaml_write(asb_buf *out, json_t *object)
{
    write_value(out, object, 0);
}
