/* Tells from an ELF file how the program in it is linked. The file is input: no field of it is trusted. */
#pragma once

enum linkage {
	LINKAGE_UNKNOWN, /* not an ELF program, or a damaged one: the kernel will say */
	LINKAGE_GLIBC,
	LINKAGE_GO,
	LINKAGE_STATIC,
	LINKAGE_MUSL,
	LINKAGE_OTHER_LOADER,
	LINKAGE_OTHER_WORD_SIZE,
	LINKAGE_OTHER_ARCHITECTURE,
};

enum linkage elf_linkage(int fd);
