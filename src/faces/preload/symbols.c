/* Finding the functions that our wrappers hide. A sanitizer's runtime gets here, through dlsym, before it has started.
 * So this file is built without instrumentation, and calls nothing that a sanitizer intercepts, not even strcmp. */
#include "faces/preload/symbols.h"

#include <sys/auxv.h>

#include "faces/preload/face.h"

enum { HIDDEN_VERSION = 0x8000 };

struct symbol_table {
	const Elf64_Sym *symbols;
	const char *names;
	const Elf64_Half *versions; /* may be NULL, as may either hash table */
	const uint32_t *gnu_hash, *sysv_hash;
};

const struct link_map *object_at(const void *address)
{
	Dl_info info;
	void *object;
	return dladdr1(address, &info, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

const struct link_map *own_object(void)
{
	/* Relaxed: every thread finds the same object, which the loader filled in before any of our code ran. */
	static _Atomic(const struct link_map *) own;
	const struct link_map *object = atomic_load_explicit(&own, memory_order_relaxed);
	if (!object)
		atomic_store_explicit(&own, object = object_at(&own), memory_order_relaxed);
	return object;
}

uint64_t dynamic_value(const struct link_map *object, int64_t tag)
{
	for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader turns the dynamic section's offsets into addresses, unless that section is read-only. */
static const void *address_in(const struct link_map *object, Elf64_Addr at)
{
	return (const void *)(at < object->l_addr ? object->l_addr + at : at);
}

const void *dynamic_address(const struct link_map *object, int64_t tag)
{
	Elf64_Addr at = dynamic_value(object, tag);
	return at ? address_in(object, at) : NULL;
}

static void find_table(const struct link_map *object, struct symbol_table *table)
{
	for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		const void *address = address_in(object, entry->d_un.d_ptr);
		if (entry->d_tag == DT_SYMTAB)
			table->symbols = address;
		else if (entry->d_tag == DT_STRTAB)
			table->names = address;
		else if (entry->d_tag == DT_VERSYM)
			table->versions = address;
		else if (entry->d_tag == DT_GNU_HASH)
			table->gnu_hash = address;
		else if (entry->d_tag == DT_HASH)
			table->sysv_hash = address;
	}
}

/* Gives the better of two indices for the name: `best`, which is 0 for none yet, or `index`. */
static uint32_t choose(const struct symbol_table *table, const char *name, uint32_t best, uint32_t index)
{
	const Elf64_Sym *symbol = &table->symbols[index];
	const char *its_name = table->names + symbol->st_name;
	while (*name && *name == *its_name)
		name++, its_name++;
	if (*name != *its_name || symbol->st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL)
		return best;
	return best && table->versions && (table->versions[index] & HIDDEN_VERSION) ? best : index;
}

/* Four words of sizes, a Bloom filter, the buckets, and a word for each symbol, which is odd at the end of a chain. */
static uint32_t search_gnu_hash(const struct symbol_table *table, const char *name)
{
	uint32_t hash = 5381, best = 0, bucket_count = table->gnu_hash[0], first_hashed = table->gnu_hash[1];
	for (const unsigned char *letter = (const unsigned char *)name; *letter; letter++)
		hash = hash * 33 + *letter;
	const uint32_t *buckets = table->gnu_hash + 4 + (size_t)2 * table->gnu_hash[2], *chain = buckets + bucket_count;
	for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
		uint32_t its_hash = chain[index - first_hashed];
		if ((its_hash | 1) == (hash | 1))
			best = choose(table, name, best, index);
		if (its_hash & 1)
			break;
	}
	return best;
}

/* Few objects have only the older hash table, whose second word is the number of symbols. */
static uint32_t search_all(const struct symbol_table *table, const char *name)
{
	uint32_t best = 0;
	for (uint32_t index = 1; table->sysv_hash && index < table->sysv_hash[1]; index++)
		best = choose(table, name, best, index);
	return best;
}

void *function_in(const struct link_map *object, const char *name)
{
	struct symbol_table table; /* cleared by fields, since an initialiser may become a call of memset */
	table.symbols = NULL, table.names = NULL, table.versions = NULL, table.gnu_hash = table.sysv_hash = NULL;
	find_table(object, &table);
	if (!table.symbols || !table.names)
		return NULL;
	uint32_t index = table.gnu_hash ? search_gnu_hash(&table, name) : search_all(&table, name);
	if (index == 0)
		return NULL;
	void *function = (void *)(object->l_addr + table.symbols[index].st_value);
	if (ELF64_ST_TYPE(table.symbols[index].st_info) == STT_GNU_IFUNC)
		return ((void *(*)(unsigned long))function)(getauxval(AT_HWCAP));
	return function;
}

/* The list is read without the loader's lock. Only a name that libc lacks leads past the objects that are never
 * unloaded, and our constructor looks for those. */
void *function_after_ours(const char *name)
{
	void *function = NULL;
	for (const struct link_map *object = own_object(); !function && (object = object->l_next);)
		function = function_in(object, name);
	return function;
}

#define LIBC_NAME(name, ...) #name,

static const char *const libc_names[] = { LIBC_CALLS(LIBC_NAME) };
_Atomic(void *) next_functions[LIBC_CALL_COUNT];

static long absent(void)
{
	errno = ENOSYS;
	return -1;
}

void *find_next_function(enum libc_call call)
{
	void *function = function_after_ours(libc_names[call]);
	if (!function)
		function = (void *)absent;
	atomic_store_explicit(&next_functions[call], function, memory_order_relaxed);
	return function;
}

bool is_called_next(const struct link_map *object)
{
	for (enum libc_call call = 0; call < LIBC_CALL_COUNT; call++) {
		void *function = function_in(object, libc_names[call]);
		if (function && function == next_function(call))
			return true;
	}
	return false;
}
