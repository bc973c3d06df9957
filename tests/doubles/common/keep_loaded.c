/* Preloaded under MPI, so that a sanitizer can still tell which plug-in made an allocation. */
#include <dlfcn.h>

int dlclose(__attribute__((unused)) void *handle)
{
    return 0;
}
