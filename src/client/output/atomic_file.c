#include "output/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static tb_status cannot_write(const char *path, tb_status status, struct tb_error *err)
{
    return tb_error_set(err, status, "cannot write %s: %s", path, strerror(errno));
}

static mode_t default_mode(void)
{
    mode_t mask = umask(S_IRWXG | S_IRWXO);

    umask(mask);
    return DEFFILEMODE & ~mask;
}

/** -1 with errno on failure, like open(). */
static int create_temporary(struct tb_atomic_file *file, mode_t mode)
{
    char *name;
    int fd;

    if (asprintf(&name, "%s.partial-XXXXXX", file->path) < 0)
        return -1;
    fd = mkostemp(name, O_CLOEXEC);
    if (fd < 0) {
        free(name);
        return -1;
    }
    file->temporary = name;
    fchmod(fd, mode); /* a file system without modes refuses, which does no harm */
    return fd;
}

static int open_descriptor(struct tb_atomic_file *file, const char *path)
{
    struct stat old, out;
    bool exists = stat(path, &old) == 0;
    bool is_stdout = exists && fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == old.st_dev &&
                     out.st_ino == old.st_ino;
    bool replaces = exists && S_ISREG(old.st_mode) && !is_stdout;

    /* Through a symbolic link, the file is replaced and the link stays. */
    file->path = replaces ? realpath(path, NULL) : strdup(path);
    if (file->path == NULL || (replaces && access(path, W_OK) != 0))
        return -1;
    if (is_stdout)
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (exists && !replaces)
        return open(path, O_WRONLY | O_CLOEXEC);
    return create_temporary(file, replaces ? old.st_mode & ACCESSPERMS : default_mode());
}

tb_status tb_atomic_file_open(struct tb_atomic_file *file, const char *path, struct tb_error *err)
{
    int fd = open_descriptor(file, path);

    if (fd >= 0)
        file->stream = fdopen(fd, "w");
    if (file->stream != NULL)
        return TB_OK;
    cannot_write(path, TB_ERR_INVALID, err);
    if (fd >= 0)
        close(fd);
    tb_atomic_file_release(file);
    return TB_ERR_INVALID;
}

tb_status tb_atomic_file_check(struct tb_atomic_file *file, struct tb_error *err)
{
    if (fflush(file->stream) != 0 || ferror(file->stream))
        return cannot_write(file->path, TB_ERR_RESOURCE, err);
    return TB_OK;
}

tb_status tb_atomic_file_commit(struct tb_atomic_file *file, struct tb_error *err)
{
    tb_status status = tb_atomic_file_check(file, err);

    if (status == TB_OK && file->temporary != NULL) {
        if (fsync(fileno(file->stream)) == 0 && rename(file->temporary, file->path) == 0) {
            free(file->temporary);
            file->temporary = NULL;
        } else {
            status = cannot_write(file->path, TB_ERR_RESOURCE, err);
        }
    }
    tb_atomic_file_release(file);
    return status;
}

void tb_atomic_file_release(struct tb_atomic_file *file)
{
    if (file->stream != NULL)
        fclose(file->stream);
    if (file->temporary != NULL)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    *file = (struct tb_atomic_file){0};
}

bool tb_paths_are_one_file(const char *path, const char *other)
{
    struct stat a, b;

    if (stat(path, &a) != 0 || stat(other, &b) != 0)
        return strcmp(path, other) == 0;
    return S_ISREG(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
