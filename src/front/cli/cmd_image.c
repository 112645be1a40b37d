/* `agent-sandbox image`: filling, listing and emptying the store of images and snapshots. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "core/policy/json.h"
#include "front/cli/cli.h"
#include "provision/images/image.h"
#include "provision/snapshots/origin.h"

enum { BAR_WIDTH = 20, REDRAW_MS = 100 };

typedef struct {
    asb_store store;
    const asb_strv *operands; /* the first is the verb */
    bool json, quiet;
    uint64_t drawn_ns; /* when the bar was last drawn; 0 if it never was */
} image_command;

static void print_name(const char *before, const char *name, const char *after)
{
    char safe[PATH_MAX];
    printf("%s%s%s", before, asb_escape(safe, sizeof safe, name, strlen(name)), after);
}

static void draw_bar(void *userdata, const asb_pull_progress *progress)
{
    image_command *command = userdata;
    char bar[BAR_WIDTH + 1] = "";

    if (!progress->unpacking && asb_now_ns() - command->drawn_ns < REDRAW_MS * ASB_MS)
        return;
    command->drawn_ns = asb_now_ns();
    for (uint64_t i = 0; i < BAR_WIDTH; i++) {
        bool done =
            progress->unpacking || i * progress->size_bytes < progress->done_bytes * BAR_WIDTH;
        bar[i] = done ? '#' : '-';
    }
    fprintf(stderr, "\r[%s] layer %zu of %zu, ", bar, progress->layer, progress->layer_count);
    if (progress->unpacking)
        fputs("unpacking\033[K", stderr);
    else if (progress->done_bytes == 0)
        fputs("reading\033[K", stderr);
    else
        fprintf(stderr, "%s of %s\033[K", asb_format_size(progress->done_bytes).text,
                asb_format_size(progress->size_bytes).text);
}

/* What `list` and `pull` tell of a record. A layer that two of them share counts in both. */
static json_t *summarise(const asb_store *store, const json_t *record)
{
    const json_t *keys = json_object_get(record, "layers");
    uint64_t bytes = 0;

    for (size_t i = 0; i < json_array_size(keys); i++)
        bytes += asb_layer_size(store, json_string_value(json_array_get(keys, i)));
    return json_pack("{ss ss sO? sI sI sO?}", "name", asb_record_text(record, "name"), "kind",
                     asb_record_text(record, "kind"), "digest", json_object_get(record, "digest"),
                     "layers", (json_int_t)json_array_size(keys), "size_bytes", (json_int_t)bytes,
                     "created", json_object_get(record, "created"));
}

static asb_size_text size_of(const json_t *summary)
{
    return asb_format_size((uint64_t)json_integer_value(json_object_get(summary, "size_bytes")));
}

static int print_json(const json_t *value, asb_error *err)
{
    ASB_AUTO_FREE char *text = value ? asb_json_dump(value) : NULL;
    if (!text)
        return asb_no_memory(err);
    puts(text);
    return 0;
}

static int pull(image_command *command, asb_error *err)
{
    const bool shows_bar = !command->quiet && isatty(STDERR_FILENO);
    const asb_pull_options options = { .cancel_fd = asb_cli_catch_signals(),
                                       .on_progress = shows_bar ? draw_bar : NULL,
                                       .userdata = command };
    json_auto_t *record = NULL;
    asb_reference reference;

    int r = asb_reference_parse(command->operands->items[1], &reference, err);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int hold_fd =
        asb_image_fetch(&command->store, &reference, &options, &record, err);
    if (command->drawn_ns > 0)
        fputs("\r\033[K", stderr);
    asb_cli_reraise();
    if (hold_fd < 0)
        return hold_fd;
    json_auto_t *summary = summarise(&command->store, record);
    if (command->json)
        return print_json(summary, err);
    print_name("", reference.name, "\n");
    if (!command->quiet)
        fprintf(stderr, "%s, %s\n", asb_record_text(record, "digest"), size_of(summary).text);
    return 0;
}

static void print_row(const json_t *summary)
{
    const time_t created = (time_t)json_integer_value(json_object_get(summary, "created"));
    char date[32] = "";
    struct tm parts;

    if (localtime_r(&created, &parts))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M", &parts);
    printf("%-9.9s %10s  %-16s", asb_record_text(summary, "kind"), size_of(summary).text, date);
    print_name("  ", asb_record_text(summary, "name"), "\n");
}

/* In the order of their names. */
static int insert_sorted(json_t *rows, json_t *row)
{
    size_t at = 0;

    while (at < json_array_size(rows) && strcmp(asb_record_text(json_array_get(rows, at), "name"),
                                                asb_record_text(row, "name")) < 0)
        at++;
    return json_array_insert_new(rows, at, row);
}

static int list(image_command *command, asb_error *err)
{
    json_auto_t *records = NULL, *rows = json_array();

    int r = asb_record_list(&command->store, &records, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < json_array_size(records); i++)
        if (insert_sorted(rows, summarise(&command->store, json_array_get(records, i))) < 0)
            return asb_no_memory(err);
    if (command->json)
        return print_json(rows, err);
    printf("%-9s %10s  %-16s  %s\n", "KIND", "SIZE", "STORED", "NAME");
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(json_array_get(rows, i));
    return 0;
}

static int prune(image_command *command, asb_error *err)
{
    asb_pruned pruned;

    int r = asb_store_prune(&command->store, &pruned, err);
    if (r < 0)
        return r;
    if (command->json)
        printf("{\"layers\": %" PRIu64 ", \"size_bytes\": %" PRIu64 "}\n", pruned.layers,
               pruned.bytes);
    else if (!command->quiet)
        printf("freed %s in %" PRIu64 " layer%s\n", asb_format_size(pruned.bytes).text,
               pruned.layers, pruned.layers == 1 ? "" : "s");
    return 0;
}

/* A snapshot goes before an image of the same name, which its full name still reaches. */
static int remove_name(image_command *command, asb_error *err)
{
    const char *name = command->operands->items[1];
    asb_reference reference;

    int r = asb_record_remove(&command->store, ASB_SNAPSHOT_KIND, name);
    if (r == -ENOENT && asb_reference_parse(name, &reference, NULL) == 0)
        r = asb_record_remove(&command->store, ASB_IMAGE_KIND, reference.name);
    if (r == -ENOENT)
        return asb_fail(err, r, "'agent-sandbox image list' shows what there is",
                        "the store has no image or snapshot '%s'", name);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot remove '%s'", name);
    if (!command->json && !command->quiet)
        print_name("removed ", name, "\n");
    return prune(command, err);
}

static int dispatch(image_command *command, asb_error *err)
{
    static const struct {
        const char *name, *operand;
        int (*run)(image_command *command, asb_error *err);
    } verbs[] = {
        { "pull", "REF", pull },
        { "list", NULL, list },
        { "remove", "NAME", remove_name },
        { "prune", NULL, prune },
    };
    const char *const choices = "use pull REF, list, remove NAME or prune";
    const asb_strv *words = command->operands;

    if (words->count == 0)
        return asb_usage(err, choices, "'image' needs a verb");
    for (size_t i = 0; i < ASB_COUNT(verbs); i++) {
        if (!asb_streq(verbs[i].name, words->items[0]))
            continue;
        if (verbs[i].operand && words->count < 2)
            return asb_usage(err, NULL, "'image %s' needs a %s", verbs[i].name, verbs[i].operand);
        if (!verbs[i].operand && words->count > 1)
            return asb_usage(err, choices, "unexpected argument '%s'", words->items[1]);
        int r = asb_store_open(&command->store, err);
        if (r == 0)
            r = verbs[i].run(command, err);
        asb_store_close(&command->store);
        return r;
    }
    return asb_usage(err, choices, "unknown verb '%s'", words->items[0]);
}

int asb_cmd_image(int argc, char **argv)
{
    image_command command = { .store = ASB_STORE_CLOSED };
    const asb_flag flags[] = {
        { "json", ASB_FLAG_SWITCH, &command.json, NULL, "Print the outcome as JSON" },
        { "quiet", ASB_FLAG_SWITCH, &command.quiet, NULL, "Show no progress or summary" },
        { 0 },
    };
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "image pull REF | list | remove NAME | prune",
        .about =
            "Manage the store of images and snapshots, $XDG_DATA_HOME/agent-sandbox.\n\n"
            "  pull REF     Get NAME[:TAG], NAME@DIGEST, oci:DIR[:TAG] or docker-archive:FILE\n"
            "  list         Show the images and snapshots\n"
            "  remove NAME  Forget one, and free the layers that nothing else needs\n"
            "  prune        Free the layers that no name and no running sandbox needs",
        .flags = flags,
        .max_operands = 2,
    };
    asb_error err;

    int r = asb_cli_parse(&cli, argc, argv, &err);
    command.operands = &cli.operands;
    if (r == 0)
        r = dispatch(&command, &err);
    return asb_cli_exit(r, &err);
}
