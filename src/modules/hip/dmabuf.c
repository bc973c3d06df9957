/* Handing GPU memory to a NIC. */
#include "hip_module.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

/* NULL also where the kernel's configuration is hidden, as it is in most containers. */
static const char *find_missing_kernel_option(void)
{
    static const char *const options[] = {"CONFIG_PCI_P2PDMA", "CONFIG_DMABUF_MOVE_NOTIFY"};
    const char *missing = NULL;
    struct utsname system;
    char line[256], unset[64];
    FILE *config;

    uname(&system);
    snprintf(line, sizeof line, "/boot/config-%s", system.release);
    config = fopen(line, "re");
    if (config == NULL)
        return NULL;
    while (missing == NULL && fgets(line, sizeof line, config) != NULL) {
        if (sscanf(line, "# %63s", unset) != 1)
            continue;
        for (size_t i = 0; i < TB_COUNT(options); i++) {
            if (strcmp(unset, options[i]) == 0)
                missing = options[i];
        }
    }
    fclose(config);
    return missing;
}

/* Registration would succeed, and the figures would be those of host memory. */
static tb_status check_kernel(struct tb_error *err)
{
    const char *missing =
        access("/sys/module/amdgpu", F_OK) == 0 ? find_missing_kernel_option() : NULL;

    if (missing != NULL)
        return tb_error_set(err, TB_ERR_UNSUPPORTED,
                            "the kernel was built without %s, so amdgpu would move a dma-buf to "
                            "host memory",
                            missing);
    return TB_OK;
}

/* Not HIP's own export, which gives the whole backing allocation and no offset into it. */
tb_status hip_export_dmabuf(void *memory, size_t num_bytes, int *fd, uint64_t *offset,
                            struct tb_error *err)
{
    hsa_status_t result;

    if (hip_runtime.export_dmabuf == NULL)
        return tb_error_set(err, TB_ERR_UNSUPPORTED, "dma-buf needs ROCm 5.6 or later");
    TB_TRY(check_kernel(err));
    result = hip_runtime.export_dmabuf(memory, num_bytes, fd, offset);
    if (hsa_check("hsa_amd_portable_export_dmabuf", result, err) == TB_OK)
        return TB_OK;
    /* HSA keeps its generic status for an old driver, and has other ones for other causes. */
    if (result == HSA_STATUS_ERROR)
        tb_error_advise(err, "dma-buf needs an amdgpu driver with KFD interface 1.12 or later");
    return err->status;
}

void hip_close_dmabuf(int fd)
{
    hip_runtime.close_dmabuf(fd);
}

static uint64_t read_evicted_bytes(const char *descriptor)
{
    static const char key[] = "amd-evicted-vram:";
    uint64_t kib = 0;
    char line[256];
    FILE *info;

    snprintf(line, sizeof line, "/proc/self/fdinfo/%s", descriptor);
    info = fopen(line, "re");
    if (info == NULL)
        return 0;
    while (fgets(line, sizeof line, info) != NULL) {
        if (strncmp(line, key, strlen(key)) == 0)
            kib = strtoull(line + strlen(key), NULL, 10);
    }
    fclose(info);
    return kib * 1024;
}

/*
 * The runtime keeps each GPU's render node open. Unlike the device's GTT use, this count leaves out
 * other processes, pinned host memory, and an APU's memory, which is all GTT.
 */
uint64_t hip_count_evicted_bytes(void)
{
    DIR *descriptors = opendir("/proc/self/fdinfo");
    uint64_t num_bytes = 0;

    if (descriptors == NULL)
        return 0;
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;)
        num_bytes += read_evicted_bytes(entry->d_name);
    closedir(descriptors);
    return num_bytes;
}
