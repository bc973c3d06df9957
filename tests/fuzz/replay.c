/* Stands in for libFuzzer in ordinary builds: hands a target each file that is named, once. */
#include "fuzz.h"

#include <sys/stat.h>

static void replay(const char *path)
{
    FILE *file = fopen(path, "re");
    struct stat facts;
    uint8_t *data;

    fprintf(stderr, "%s\n", path);
    REQUIRE(file != NULL && fstat(fileno(file), &facts) == 0);
    data = tb_array_new((size_t)facts.st_size, 1);
    REQUIRE(data != NULL && fread(data, 1, (size_t)facts.st_size, file) == (size_t)facts.st_size);
    fclose(file);
    LLVMFuzzerTestOneInput(data, (size_t)facts.st_size);
    free(data);
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    for (int i = 1; i < argc; i++)
        replay(argv[i]);
    return 0;
}
