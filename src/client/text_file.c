#include "text_file.h"

#include "tb_lines.h"

#include <errno.h>

#define READ_BYTES 65536

static tb_status read_stream(FILE *stream, const char *path, struct tb_bytes *bytes,
                             struct tb_error *err)
{
    while (!feof(stream)) {
        size_t count;

        TB_TRY(tb_bytes_reserve(bytes, READ_BYTES, err));
        count = fread(bytes->data + bytes->size, 1, READ_BYTES, stream);
        if (ferror(stream))
            return tb_error_set(err, TB_ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
        if (memchr(bytes->data + bytes->size, '\0', count) != NULL)
            return tb_error_set(err, TB_ERR_INVALID,
                                "%s is binary or UTF-16; save it as plain UTF-8 text", path);
        bytes->size += count;
        if (bytes->size > TB_MAX_FILE_BYTES)
            return tb_error_set(err, TB_ERR_INVALID, "%s is larger than the limit of %zu MiB", path,
                                TB_MAX_FILE_BYTES >> 20);
    }
    return tb_bytes_append(bytes, "", 1, err);
}

tb_status tb_text_file_read(struct tb_text_file *file, const char *path, struct tb_error *err)
{
    FILE *stream = fopen(path, "re");
    tb_status status;

    if (stream == NULL)
        return tb_error_set(err, TB_ERR_INVALID, "cannot open %s: %s", path, strerror(errno));
    status = read_stream(stream, path, &file->bytes, err);
    fclose(stream);
    if (status == TB_OK)
        file->next = (char *)file->bytes.data;
    return status;
}

char *tb_text_file_next_line(struct tb_text_file *file)
{
    char *line = tb_text_take_line(&file->next);

    file->line_number += line != NULL;
    return line;
}

void tb_text_file_release(struct tb_text_file *file)
{
    tb_bytes_release(&file->bytes);
    *file = (struct tb_text_file){0};
}
