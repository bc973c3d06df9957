#include "double.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_NAMES = 256,
    MAX_NAME = 64,
    MAX_TEXT = 1024
};

struct tally {
    int num_names;
    char names[MAX_NAMES][MAX_NAME];
    long counts[MAX_NAMES];
};

/* Census in tests/support/doubles.py knows this layout. */
struct census {
    struct tally calls, live_objects;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *log_file;
static const char *wanted_failures;
static struct census own_census, *census = &own_census;
static char last_violation[MAX_TEXT];

static long tally_add(struct tally *tally, const char *name, long change)
{
    int index = 0;

    pthread_mutex_lock(&lock);
    while (index < tally->num_names && strcmp(tally->names[index], name) != 0)
        index++;
    if (index == MAX_NAMES)
        abort();
    if (index == tally->num_names)
        snprintf(tally->names[tally->num_names++], MAX_NAME, "%s", name);
    long count = tally->counts[index] += change;
    pthread_mutex_unlock(&lock);
    return count;
}

static void write_string(const char *text)
{
    fputc('"', log_file);
    for (const unsigned char *c = (const unsigned char *)text; *c != '\0'; c++) {
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            fprintf(log_file, "\\u%04x", *c);
        else
            fputc(*c, log_file);
    }
    fputc('"', log_file);
}

static bool is_json_integer(const char *text)
{
    const char *digits = text + (text[0] == '-');
    size_t length = strspn(digits, "0123456789");

    return length > 0 && digits[length] == '\0' && (digits[0] != '0' || length == 1);
}

static void write_members(char *pairs)
{
    char *rest = NULL;

    for (char *pair = strtok_r(pairs, " ", &rest); pair != NULL;
         pair = strtok_r(NULL, " ", &rest)) {
        fprintf(log_file, ", \"%s\": ", strsep(&pair, "="));
        if (pair != NULL && is_json_integer(pair))
            fputs(pair, log_file);
        else
            write_string(pair != NULL ? pair : "");
    }
}

void double_log(const char *function, const char *format, ...)
{
    char pairs[MAX_TEXT];
    va_list arguments;

    if (log_file == NULL)
        return;
    va_start(arguments, format);
    vsnprintf(pairs, sizeof pairs, format, arguments);
    va_end(arguments);
    flockfile(log_file);
    fprintf(log_file, "{\"call\": \"%s\"", function);
    write_members(pairs);
    fputs("}\n", log_file);
    funlockfile(log_file);
}

static void log_text(const char *key, const char *text)
{
    if (log_file == NULL)
        return;
    flockfile(log_file);
    fprintf(log_file, "{\"%s\": ", key);
    write_string(text);
    fputs("}\n", log_file);
    funlockfile(log_file);
}

static bool is_wanted_failure(const char *function, long call_number)
{
    size_t length = strlen(function);

    for (const char *rule = wanted_failures; rule != NULL; rule = strchr(rule, ',')) {
        rule += rule[0] == ',';
        if (strncmp(rule, function, length) != 0 || rule[length] != ':')
            continue;
        char *end = NULL;
        long wanted = strtol(rule + length + 1, &end, 10);
        if (call_number == wanted || (*end == '+' && call_number > wanted) ||
            (*end == '*' && call_number % wanted == 0))
            return true;
    }
    return false;
}

bool double_fails(const char *function)
{
    if (!is_wanted_failure(function, tally_add(&census->calls, function, 1)))
        return false;
    log_text("injected", function);
    return true;
}

void double_violation(const char *function, const char *format, ...)
{
    va_list arguments;

    pthread_mutex_lock(&lock);
    int used = snprintf(last_violation, sizeof last_violation, "%s: ", function);
    va_start(arguments, format);
    vsnprintf(last_violation + used, sizeof last_violation - (size_t)used, format, arguments);
    va_end(arguments);
    fprintf(stderr, "DOUBLE VIOLATION: %s\n", last_violation);
    log_text("violation", last_violation);
    pthread_mutex_unlock(&lock);
}

const char *double_take_violation(void)
{
    static char taken[MAX_TEXT];

    pthread_mutex_lock(&lock);
    memcpy(taken, last_violation, sizeof taken);
    last_violation[0] = '\0';
    pthread_mutex_unlock(&lock);
    return taken;
}

void double_count(const char *kind, int change)
{
    tally_add(&census->live_objects, kind, change);
}

static void log_tally(const char *key, const struct tally *tally)
{
    fprintf(log_file, "{\"%s\": {", key);
    for (int i = 0; i < tally->num_names; i++)
        fprintf(log_file, "%s\"%s\": %ld", i > 0 ? ", " : "", tally->names[i], tally->counts[i]);
    fputs("}}\n", log_file);
}

static void log_open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");

    if (directory == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        char target[PATH_MAX] = "";
        long fd = strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fd != dirfd(directory) && fd != fileno(log_file) &&
            readlinkat(dirfd(directory), entry->d_name, target, sizeof target - 1) > 0)
            log_text("descriptor", target);
    }
    closedir(directory);
}

static void publish_census(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);

    census = mmap(NULL, sizeof *census, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (census == MAP_FAILED)
        err(EXIT_FAILURE, "double: %s", path);
    close(fd);
}

__attribute__((constructor)) static void start(void)
{
    const char *path = getenv("TB_DOUBLE_LOG"), *census_path = getenv("TB_DOUBLE_CENSUS");

    if (census_path != NULL)
        publish_census(census_path);
    wanted_failures = getenv("TB_DOUBLE_FAIL");
    if (path != NULL)
        log_file = fopen(path, "ae");
    /* Whole lines, so that the log of a killed process can be read. */
    if (log_file != NULL)
        setvbuf(log_file, NULL, _IOLBF, 0);
}

/* Runs after the destructors of the doubles, since they depend on this library. */
__attribute__((destructor)) static void finish(void)
{
    if (log_file != NULL) {
        log_open_descriptors();
        log_tally("counts", &census->calls);
        log_tally("live", &census->live_objects);
    }
    if (last_violation[0] != '\0') {
        fflush(NULL);
        _exit(DOUBLE_VIOLATION_STATUS);
    }
}
