/* Puts a file that the build made into a module. */
#ifndef TB_MODULES_KERNELS_EMBED_H
#define TB_MODULES_KERNELS_EMBED_H

/** Defines the array @p name with the bytes of the file at @p path. */
#define TB_EMBED(name, path)                                                                       \
    __asm__(".pushsection .rodata\n.balign 4096\n" #name ":\n.incbin \"" path "\"\n.popsection");  \
    extern __attribute__((visibility("hidden")))                                                   \
    const unsigned char name[] /* NOLINT: a declarator */

#endif
