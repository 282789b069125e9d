#include "cli/run/elf_file.h"

#include <elf.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define OWN_MACHINE EM_AARCH64
#else
#error "name this architecture's ELF machine"
#endif
#define OWN_BYTE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB)

#define MUSL_LOADER_PREFIX "ld-musl-"
/* Go's own linker writes this section, and gccgo, whose programs call libc, does not. */
#define GO_SECTION ".go.buildinfo"

/* These limits are several times what linkers write. They bound the time and the stack that one file can cost. */
enum { SEGMENTS_MAX = 128, SECTIONS_MAX = 256, DYNAMIC_ENTRIES_MAX = 128, SECTION_NAMES_MAX = 8192 };

struct elf {
	int fd;
	Elf64_Ehdr header;
	Elf64_Phdr segments[SEGMENTS_MAX];
};

static uint64_t at_most(uint64_t value, uint64_t limit)
{
	return value < limit ? value : limit;
}

/* Returns the number of bytes read, which is 0 on error. */
static size_t read_at(int fd, uint64_t offset, void *out, size_t size)
{
	ssize_t got = offset <= INT64_MAX ? pread(fd, out, size, (off_t)offset) : 0;
	return got < 0 ? 0 : (size_t)got;
}

static void read_text(int fd, uint64_t offset, char *text, size_t size)
{
	text[read_at(fd, offset, text, size - 1)] = '\0';
}

static bool read_segments(struct elf *elf)
{
	const Elf64_Ehdr *header = &elf->header;
	size_t size = header->e_phnum * sizeof *elf->segments;
	return header->e_phentsize == sizeof *elf->segments && size > 0 && size <= sizeof elf->segments &&
	       read_at(elf->fd, header->e_phoff, elf->segments, size) == size;
}

static const Elf64_Phdr *find_segment(const struct elf *elf, uint32_t type)
{
	for (size_t i = 0; i < elf->header.e_phnum; i++)
		if (elf->segments[i].p_type == type)
			return &elf->segments[i];
	return NULL;
}

/* Converts a virtual address to a file offset. Returns UINT64_MAX if no segment holds the address. */
static uint64_t offset_of_address(const struct elf *elf, uint64_t address)
{
	for (size_t i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment->p_offset + (address - segment->p_vaddr);
	}
	return UINT64_MAX;
}

/* 0 if the dynamic section has no such entry. */
static uint64_t dynamic_value(const struct elf *elf, int64_t tag)
{
	const Elf64_Phdr *dynamic = find_segment(elf, PT_DYNAMIC);
	if (!dynamic)
		return 0;
	Elf64_Dyn entries[DYNAMIC_ENTRIES_MAX];
	size_t size = read_at(elf->fd, dynamic->p_offset, entries, at_most(dynamic->p_filesz, sizeof entries));
	for (size_t i = 0; i < size / sizeof *entries && entries[i].d_tag != DT_NULL; i++)
		if (entries[i].d_tag == tag)
			return entries[i].d_un.d_val;
	return 0;
}

static bool has_section(const struct elf *elf, const char *name)
{
	const Elf64_Ehdr *header = &elf->header;
	Elf64_Shdr sections[SECTIONS_MAX];
	size_t size = at_most(header->e_shnum, SECTIONS_MAX) * sizeof *sections;
	size_t count = read_at(elf->fd, header->e_shoff, sections, size) / sizeof *sections;
	if (header->e_shentsize != sizeof *sections || header->e_shstrndx >= count)
		return false;
	const Elf64_Shdr *table = &sections[header->e_shstrndx];
	char names[SECTION_NAMES_MAX + 1];
	size_t length = read_at(elf->fd, table->sh_offset, names, at_most(table->sh_size, SECTION_NAMES_MAX));
	names[length] = '\0';
	for (size_t i = 0; i < count; i++)
		if (sections[i].sh_name < length && strcmp(names + sections[i].sh_name, name) == 0)
			return true;
	return false;
}

/* A file that names no loader is static, or is itself a loader that was given a program as its argument. */
static enum linkage linkage_without_loader(const struct elf *elf)
{
	if (elf->header.e_type == ET_EXEC || (dynamic_value(elf, DT_FLAGS_1) & DF_1_PIE))
		return LINKAGE_STATIC;
	char soname[NAME_MAX];
	uint64_t address = dynamic_value(elf, DT_STRTAB) + dynamic_value(elf, DT_SONAME);
	read_text(elf->fd, offset_of_address(elf, address), soname, sizeof soname);
	return strcmp(soname, LD_SO) == 0 ? LINKAGE_GLIBC : LINKAGE_OTHER_LOADER;
}

enum linkage elf_linkage(int fd)
{
	struct elf elf = { .fd = fd };
	const Elf64_Ehdr *header = &elf.header;
	if (read_at(fd, 0, &elf.header, sizeof elf.header) < sizeof elf.header ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		return LINKAGE_UNKNOWN;
	if (header->e_ident[EI_CLASS] == ELFCLASS32)
		return LINKAGE_OTHER_WORD_SIZE;
	if (header->e_ident[EI_DATA] != OWN_BYTE_ORDER || header->e_machine != OWN_MACHINE)
		return LINKAGE_OTHER_ARCHITECTURE;
	if ((header->e_type != ET_EXEC && header->e_type != ET_DYN) || !read_segments(&elf))
		return LINKAGE_UNKNOWN;
	const Elf64_Phdr *interpreter = find_segment(&elf, PT_INTERP);
	if (!interpreter)
		return linkage_without_loader(&elf);
	char loader[PATH_MAX];
	read_text(fd, interpreter->p_offset, loader, sizeof loader);
	if (strncmp(basename(loader), MUSL_LOADER_PREFIX, strlen(MUSL_LOADER_PREFIX)) == 0)
		return LINKAGE_MUSL;
	return has_section(&elf, GO_SECTION) ? LINKAGE_GO : LINKAGE_GLIBC;
}
