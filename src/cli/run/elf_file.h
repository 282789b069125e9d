/* Reads an ELF file to tell how its program is linked, for obstacle.c. No field of the file is trusted. */
#pragma once

enum linkage {
	LINKAGE_UNKNOWN, /* not an ELF program, or a damaged one; exec will report that */
	LINKAGE_GLIBC,
	LINKAGE_GO,
	LINKAGE_STATIC,
	LINKAGE_MUSL,
	LINKAGE_OTHER_LOADER,
	LINKAGE_OTHER_WORD_SIZE,
	LINKAGE_OTHER_ARCHITECTURE,
};

enum linkage elf_linkage(int fd);
