#include "faces/preload/rebinding.h"

#include <sys/mman.h>

#include "faces/preload/face.h"
#include "faces/preload/symbols.h"

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, DATA_WORD = R_X86_64_64 };
#else
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, DATA_WORD = R_AARCH64_ABS64 };
#endif

enum { OBJECTS_MAX = 256 };

struct plugin {
	void *handle;
	const struct link_map *objects[OBJECTS_MAX];
	size_t count;
};

/* Whether the loader made this page of the object read-only once it had filled it in. */
static bool is_protected(const struct link_map *object, uintptr_t page, uintptr_t page_size)
{
	Dl_info info = { 0 };
	dladdr(object->l_ld, &info);
	const Elf64_Ehdr *file = info.dli_fbase;
	const Elf64_Phdr *segments = (const void *)((const char *)file + file->e_phoff);
	for (const Elf64_Phdr *segment = segments; segment < segments + file->e_phnum; segment++) {
		uintptr_t start = object->l_addr + segment->p_vaddr;
		if (segment->p_type == PT_GNU_RELRO)
			return page + page_size > start && page + page_size <= start + segment->p_memsz;
	}
	return false;
}

/* Two threads may rebind one library, and one must not protect the page that the other is about to write. The lock
 * holds a process's id, so that a forked child finds it free. */
static bool store_protected(void **slot, void *function, void *page, size_t page_size)
{
	static _Atomic pid_t locked_in;
	const pid_t self = getpid();
	while (atomic_exchange(&locked_in, self) == self) /* paired with the store of 0 below */
		sched_yield();
	bool is_stored = mprotect(page, page_size, PROT_READ | PROT_WRITE) == 0;
	if (is_stored) {
		*slot = function;
		is_stored = mprotect(page, page_size, PROT_READ) == 0;
	}
	locked_in = 0;
	return is_stored;
}

static bool store(const struct link_map *object, void **slot, void *function)
{
	uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE), page = (uintptr_t)slot & ~(page_size - 1);
	if (is_protected(object, page, page_size))
		return store_protected(slot, function, (void *)page, page_size);
	*slot = function;
	return true;
}

static bool rebind_one(const struct plugin *plugin, const struct link_map *object, const Elf64_Rela *relocation)
{
	const Elf64_Sym *symbol =
		(const Elf64_Sym *)dynamic_address(object, DT_SYMTAB) + ELF64_R_SYM(relocation->r_info);
	const uint32_t type = ELF64_R_TYPE(relocation->r_info);
	if ((type != CALL_SLOT && type != ADDRESS_SLOT && type != DATA_WORD) || symbol->st_shndx != SHN_UNDEF)
		return true;
	const char *name = (const char *)dynamic_address(object, DT_STRTAB) + symbol->st_name;
	void **slot = (void **)(object->l_addr + relocation->r_offset), *ours = function_in(own_object(), name);
	if (!ours || *slot == ours)
		return true;
	/* The plug-in may bring a function of this name itself, and a constructor may have changed a word of data. */
	void *found = NEXT(dlsym)(plugin->handle, name);
	if (!found || !is_called_next(object_at(found)) || (type == DATA_WORD && *slot != found))
		return true;
	/* An object that was loaded earlier must go on reaching whatever comes before us. */
	return NEXT(dlsym)(RTLD_DEFAULT, name) == ours && store(object, slot, ours);
}

static bool rebind_table(const struct plugin *plugin, const struct link_map *object, int64_t tag, int64_t size_tag)
{
	const Elf64_Rela *table = dynamic_address(object, tag);
	for (size_t i = 0; table && i < dynamic_value(object, size_tag) / sizeof *table; i++)
		if (!rebind_one(plugin, object, &table[i]))
			return false;
	return true;
}

/* The plug-in's handle keeps the object loaded. False if it cannot be named, or there are too many. */
static bool add_object(struct plugin *plugin, void *handle)
{
	const struct link_map *object = NULL;
	if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &object) != 0 || plugin->count == OBJECTS_MAX)
		return false;
	for (size_t i = 0; i < plugin->count; i++)
		if (plugin->objects[i] == object)
			return true;
	if (object != own_object() && !is_called_next(object))
		plugin->objects[plugin->count++] = object;
	return true;
}

static bool add_needed(struct plugin *plugin, const struct link_map *object)
{
	const char *names = dynamic_address(object, DT_STRTAB);
	bool is_whole = true;
	for (const Elf64_Dyn *entry = object->l_ld; is_whole && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag != DT_NEEDED)
			continue;
		void *handle = NEXT(dlopen)(names + entry->d_un.d_val, RTLD_LAZY | RTLD_NOLOAD);
		is_whole = add_object(plugin, handle);
		if (handle)
			dlclose(handle);
	}
	return is_whole;
}

bool rebind_plugin(void *handle)
{
	struct plugin plugin = { .handle = handle };
	bool is_whole = add_object(&plugin, handle);
	for (size_t i = 0; is_whole && i < plugin.count; i++) {
		const struct link_map *object = plugin.objects[i];
		is_whole = add_needed(&plugin, object) && rebind_table(&plugin, object, DT_RELA, DT_RELASZ) &&
		           rebind_table(&plugin, object, DT_JMPREL, DT_PLTRELSZ);
	}
	dlerror();
	return is_whole;
}
