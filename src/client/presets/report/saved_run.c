#include "presets/report/saved_run.h"

#include "output/result_file.h"
#include "tb_array.h"

#include <errno.h>

/* Of each test, and of all the rest together: these are held in memory. */
#define MAX_HELD_BYTES ((size_t)128 << 20)

struct place {
    long long line, column;
};

struct reader {
    FILE *stream;
    const char *path;
    struct place next, previous; /* of the next byte, and of the one before it */
    int last_byte;
    size_t num_taken, num_held; /* bytes of the present value, and of those that were kept */
    struct place pairs_place;
    struct tb_run *run;
    struct tb_error *err;
};

static const struct {
    const char *key;
    json_type type;
    const char *expected;
} typed_keys[] = {
    {"verdict", JSON_STRING, "a word"},     {"status", JSON_STRING, "a word"},
    {"findings", JSON_ARRAY, "a list"},     {"summary", JSON_ARRAY, "a list"},
    {"nics", JSON_ARRAY, "a list"},         {"pairs", JSON_ARRAY, "a list"},
    {"samples", JSON_OBJECT, "an object"},  {"settings", JSON_OBJECT, "an object"},
    {"topology", JSON_OBJECT, "an object"}, {"command", JSON_OBJECT, "an object"},
};

/** Puts the place in front of the message in `err`. */
static tb_status locate(const struct reader *reader, struct place place)
{
    tb_error_locate(reader->err, "%.300s, line %lld, column %lld", reader->path, place.line,
                    place.column);
    return reader->err->status = TB_ERR_INVALID;
}

#define REFUSE(reader, place, ...)                                                                 \
    (tb_error_format((reader)->err, __VA_ARGS__), locate(reader, place))

static int take(struct reader *reader)
{
    int byte = getc_unlocked(reader->stream);

    reader->last_byte = byte;
    reader->previous = reader->next;
    if (byte == '\n')
        reader->next = (struct place){reader->next.line + 1, 1};
    else if (byte != EOF && (byte & 0xC0) != 0x80)
        reader->next.column++;
    return byte;
}

static void put_back(struct reader *reader)
{
    ungetc(reader->last_byte, reader->stream);
    reader->next = reader->previous;
}

/** Skips white space, and then @p mark if that comes next. */
static bool accept(struct reader *reader, int mark)
{
    int byte;

    do
        byte = take(reader);
    while (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n');
    if (byte != mark)
        put_back(reader);
    return byte == mark;
}

static tb_status expect(struct reader *reader, int mark, const char *expected)
{
    if (accept(reader, mark))
        return TB_OK;
    return REFUSE(reader, reader->next, "expected %s%s", expected,
                  reader->last_byte == EOF ? ", but the file ends" : "");
}

/* A byte at a time, so that Jansson reads no further than it must. */
static size_t feed(void *buffer, TB_UNUSED size_t size, void *data)
{
    struct reader *reader = data;

    if (reader->num_held + reader->num_taken > MAX_HELD_BYTES || take(reader) == EOF)
        return 0;
    *(char *)buffer = (char)reader->last_byte;
    reader->num_taken++;
    return 1;
}

static tb_status read_value(struct reader *reader, json_t **value, struct place *start)
{
    json_error_t error;

    accept(reader, EOF);
    *start = reader->next;
    reader->num_taken = 0;
    *value = json_load_callback(feed, reader, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);
    if (*value == NULL && reader->num_held + reader->num_taken > MAX_HELD_BYTES)
        return REFUSE(reader, *start, "one test, and all that is not a test, may take %zu MiB",
                      MAX_HELD_BYTES >> 20);
    if (*value == NULL)
        return REFUSE(reader, reader->previous, "%s",
                      error.text[0] != '\0' ? error.text : "out of memory");
    /* A number or a word is known to end only by the byte after it. */
    if (reader->num_taken > (size_t)error.position)
        put_back(reader);
    return TB_OK;
}

static tb_status read_test(struct reader *reader)
{
    json_t *test, *transfers = reader->run->transfers, *list;
    struct place start;

    TB_TRY(read_value(reader, &test, &start));
    list = json_object_get(test, "transfers");
    for (size_t i = 0; i < json_array_size(list) && tb_run_has_room(transfers); i++)
        tb_run_keep_transfer(transfers, json_integer_value(json_object_get(test, "test")),
                             json_array_get(list, i));
    json_decref(test);
    return TB_OK;
}

static tb_status read_tests(struct reader *reader)
{
    TB_TRY(expect(reader, '[', "a list of tests"));
    if (accept(reader, ']'))
        return TB_OK;
    do
        TB_TRY(read_test(reader));
    while (accept(reader, ','));
    return expect(reader, ']', "',' or ']'");
}

static tb_status check_value(const struct reader *reader, const char *key, const json_t *value,
                             struct place place)
{
    if (strcmp(key, "schema") == 0 && json_integer_value(value) > TB_JSON_SCHEMA)
        return REFUSE(reader, place,
                      "schema %lld needs a newer TransferBench; this one reads up to schema %d",
                      json_integer_value(value), TB_JSON_SCHEMA);
    if (strcmp(key, "schema") == 0 && json_integer_value(value) < 1)
        return REFUSE(reader, place, "expected a whole number from 1 for \"schema\"");
    for (size_t i = 0; i < TB_COUNT(typed_keys); i++) {
        if (strcmp(key, typed_keys[i].key) == 0 && !json_is_null(value) &&
            json_typeof(value) != typed_keys[i].type)
            return REFUSE(reader, place, "expected %s for \"%s\"", typed_keys[i].expected, key);
    }
    return TB_OK;
}

static tb_status read_member(struct reader *reader, const char *key)
{
    struct place start;
    json_t *value;

    TB_TRY(expect(reader, ':', "':'"));
    if (strcmp(key, "tests") == 0)
        return read_tests(reader);
    TB_TRY(read_value(reader, &value, &start));
    reader->num_held += reader->num_taken;
    if (!json_is_null(value) && (strcmp(key, "pairs") == 0 || strcmp(key, "samples") == 0))
        reader->pairs_place = start;
    if (json_object_set_new(reader->run->keys, key, value) != 0)
        return tb_error_no_memory(reader->err);
    return check_value(reader, key, value, start);
}

static tb_status read_key_and_member(struct reader *reader)
{
    struct place start;
    tb_status status;
    json_t *key;

    TB_TRY(expect(reader, '"', "a key in double quotes"));
    put_back(reader);
    TB_TRY(read_value(reader, &key, &start));
    reader->num_held += reader->num_taken;
    status = read_member(reader, json_string_value(key));
    json_decref(key);
    return status;
}

static tb_status read_document(struct reader *reader)
{
    static const struct place top = {1, 1};

    if (accept(reader, 0xFF) || accept(reader, 0xFE))
        return REFUSE(reader, top, "this is UTF-16; save it as UTF-8");
    if (accept(reader, 0xEF) && accept(reader, 0xBB) && accept(reader, 0xBF))
        reader->next = top;
    TB_TRY(expect(reader, '{', "the '{' that starts a file written by OUTPUT_JSON"));
    do
        TB_TRY(read_key_and_member(reader));
    while (accept(reader, ','));
    TB_TRY(expect(reader, '}', "',' or '}'"));
    TB_TRY(expect(reader, EOF, "the end of the file"));
    if (tb_run_get(reader->run, "schema") == NULL)
        return REFUSE(reader, top, "expected the key \"schema\" of a file written by OUTPUT_JSON");
    if (tb_run_index(reader->run, reader->err) != TB_OK)
        return locate(reader, reader->pairs_place);
    return TB_OK;
}

tb_status tb_saved_run_read(const char *path, struct tb_run *run, struct tb_error *err)
{
    struct reader reader = {fopen(path, "re"), path, .next = {1, 1}, .run = run, .err = err};
    tb_status status;

    if (reader.stream == NULL)
        return tb_error_set(err, TB_ERR_INVALID, "cannot open %s: %s", path, strerror(errno));
    run->keys = json_object();
    run->transfers = json_array();
    status = read_document(&reader);
    if (ferror(reader.stream))
        status = tb_error_set(err, TB_ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    fclose(reader.stream);
    return status;
}
