/* What the commands read of other programs: an ELF file for `shunt run`, and else stats pages for `shunt stat`. */
#include <elf.h>
#include <fcntl.h>
#include <jansson.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/run/elf_file.h"
#include "cli/stat/stats_reader.h"
#include "cli/stat/text.h"
#include "cli/stat/views.h"
#include "fuzz/harness/target.h"

enum { ENTRIES_MAX = 300 };

static int descriptors, pages_fd;

static enum linkage linkage_of(const void *bytes, size_t size)
{
	int fd = open(file_holding(0, bytes, size), O_RDONLY | O_CLOEXEC);
	enum linkage linkage = elf_linkage(fd);
	close(fd);
	require(linkage <= LINKAGE_OTHER_ARCHITECTURE && (size >= sizeof(Elf64_Ehdr) || linkage == LINKAGE_UNKNOWN));
	return linkage;
}

static void write_pages(struct input *input, size_t count)
{
	struct stats_header head = { .tag = STATS_TAG, .version = STATS_VERSION, .slot_size = STATS_SLOT_SIZE };
	maybe_damage(input, &head, sizeof head);
	require(ftruncate(pages_fd, 0) == 0 && pwrite(pages_fd, &head, sizeof head, 0) == sizeof head);
	for (size_t slot = STATS_HEADER_SLOTS; slot < STATS_HEADER_SLOTS + count; slot++) {
		struct stats_entry entry = { .serial = (uint32_t)slot };
		struct stats_description *description = &entry.description;
		description->face = (uint8_t)(FACE_SOCKET + take_below(input, FACE_VERBS));
		description->path = (uint8_t)take_below(input, STATS_PATH_COUNT);
		description->local.any.sa_family = description->peer.any.sa_family =
			take_flag(input) ? AF_INET : AF_INET6;
		entry.sent.bytes = entry.received.messages = take_number(input) & INT64_MAX;
		char *reason = take_line(input);
		memcpy(description->reason, reason, min_size(strlen(reason), sizeof description->reason));
		free(reason);
		maybe_damage(input, &entry, offsetof(struct stats_entry, description.reason));
		require(pwrite(pages_fd, &entry, sizeof entry, (off_t)(slot * STATS_SLOT_SIZE)) == sizeof entry);
	}
	if (take_misbehaviour(input))
		require(ftruncate(pages_fd, (off_t)take_size(input, (size_t)ENTRIES_MAX * STATS_SLOT_SIZE)) == 0);
}

static void check_view(struct snapshot *snapshot, size_t view)
{
	struct capture capture;
	capture_begin(&capture, &stdout);
	if (view == 0)
		require(stat_print_json(snapshot) == 0);
	else if (view == 1)
		stat_print_table(snapshot);
	else if (view == 2)
		stat_print_totals(snapshot);
	else
		stat_print_prometheus(snapshot);
	char *text = capture_end(&capture);
	require(is_harmless_text(text));
	if (view == 0) {
		json_t *document = json_loads(text, 0, NULL);
		require(json_array_size(json_object_get(document, "connections")) == snapshot->rows.count);
		json_decref(document);
	}
	free(text);
}

static void check_counters(struct input *input)
{
	struct snapshot snapshot = { 0 };
	struct stats_copy copy = { 0 };
	char name[16];
	size_t view = take_below(input, 4), count = take_size(input, take_byte(input) == UINT8_MAX ? ENTRIES_MAX : 8),
	       kept = 0;
	take_fault_rate(input);
	write_pages(input, count);
	snprintf(name, sizeof name, "%d", pages_fd);
	require(read_stats_page(descriptors, name, &copy) == 0);
	snapshot.rows = copy.rows;
	require(array_append(&snapshot.totals, &(struct process_totals){ .counts = copy.totals },
	                     sizeof(struct process_totals)) == 0);
	require(input->has_damaged ? snapshot.rows.count <= count + 1 : snapshot.rows.count == count && !*copy.warning);
	for (size_t i = 0; i < snapshot.rows.count; i++) {
		const struct row *row = snapshot_row(&snapshot, i);
		require(row->face < FACE_COUNT && row->path < STATS_PATH_COUNT && !strchr(row->reason, '\n'));
		require(text_fit(row->reason, text_width(row->reason)) == (int)strlen(row->reason));
		if (row->face != FACE_PROCESS)
			*snapshot_row(&snapshot, kept++) = *row;
	}
	snapshot.rows.count = kept;
	check_view(&snapshot, view);
	snapshot_free(&snapshot);
}

static void run(struct input *input)
{
	if (input->left > 0 && input->at[0] == ELFMAG0)
		linkage_of(input->at, input->left);
	else
		check_counters(input);
}

static void add_elf_seed(const char *loader, bool is_go, enum linkage expected)
{
	struct file {
		Elf64_Ehdr header;
		Elf64_Phdr segments[3];
		Elf64_Dyn dynamic[3];
		Elf64_Shdr sections[2];
		char names[16], loader[32];
	} file = {
		.segments = { { .p_type = PT_LOAD, .p_filesz = sizeof file },
		              { .p_type = PT_DYNAMIC,
		                .p_offset = offsetof(struct file, dynamic),
		                .p_filesz = sizeof file.dynamic },
		              { .p_type = *loader ? PT_INTERP : PT_NOTE, .p_offset = offsetof(struct file, loader) } },
		.dynamic = { { DT_STRTAB, { offsetof(struct file, names) } }, { DT_SONAME, { 1 } } },
		.sections = { { .sh_offset = offsetof(struct file, names), .sh_size = sizeof file.names },
		              { .sh_name = is_go } },
		.names = "\0.go.buildinfo",
	};
	FILE *own = fopen("/proc/self/exe", "re");
	require(own && fread(&file.header, sizeof file.header, 1, own) == 1 && fclose(own) == 0);
	file.header.e_type = ET_DYN;
	file.header.e_phoff = offsetof(struct file, segments);
	file.header.e_phnum = COUNT_OF(file.segments);
	file.header.e_shoff = offsetof(struct file, sections);
	file.header.e_shnum = COUNT_OF(file.sections);
	file.header.e_shstrndx = 0;
	snprintf(file.loader, sizeof file.loader, "%s", loader);
	require(linkage_of(&file, sizeof file) == expected);
	add_seed(&file, sizeof file);
}

static void make_seeds(void)
{
	add_elf_seed("/lib/ld.so", false, LINKAGE_GLIBC);
	add_elf_seed("/lib/ld.so", true, LINKAGE_GO);
	add_elf_seed("/lib/ld-musl-x86_64.so.1", false, LINKAGE_MUSL);
	add_elf_seed("", false, LINKAGE_OTHER_LOADER);
	add_text_seed("00200000000000both ends are on one host\n000000 \"quoted\" \\ \xc3\xa9\xe6\x97\xa5\n0");
	add_text_seed("11333333333333\x1b[2J\xc2\x9b\xff\n\xff\xff\xff\xff\xff\xff\xff\xff\xff");
	add_text_seed("22222222222222not shm: the peer is on another host\n\xf0\xf1\xf2\xf3\xf4\xf5");
}

static void set_up(void)
{
	setlocale(LC_CTYPE, "C.UTF-8");
	descriptors = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	pages_fd = memfd_create(STATS_MEMFD_NAME, MFD_CLOEXEC);
}

const struct target target = { .set_up = set_up, .make_seeds = make_seeds, .run = run, .short_runs = 5000 };
