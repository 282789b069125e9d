/* libc's calls by which programs look for a device's files. Each passes every other path on unchanged. */
#undef _FORTIFY_SOURCE
#include <alloca.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "faces/verbs/device_files.h"
#include "faces/verbs/face.h"

/* dlsym is not safe in a signal handler, and open is. So each is looked up at load time too. */
#define DECLARE_NEXT(name)                                                                                             \
	static __typeof__(name) *next_##name(void)                                                                     \
	{                                                                                                              \
		static void *_Atomic found;                                                                            \
		if (!found)                                                                                            \
			found = dlsym(RTLD_NEXT, #name);                                                               \
		return (__typeof__(name) *)found;                                                                      \
	}                                                                                                              \
	static __attribute__((constructor)) void find_##name(void)                                                     \
	{                                                                                                              \
		next_##name();                                                                                         \
	}

/* The room is taken from the stack only for the device's files, since a signal handler may have little. */
#define USED(path) (is_device_file(path) ? device_file_path(path, alloca(PATH_MAX)) : (path))

// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` and `arguments` bring their own
/* `arguments` has `used` in the place of the parameter `path`. */
#define REDIRECT(type, name, parameters, arguments)                                                                    \
	DECLARE_NEXT(name)                                                                                             \
	static type redirect_##name parameters                                                                         \
	{                                                                                                              \
		const char *used = USED(path);                                                                         \
		return next_##name() arguments;                                                                        \
	}                                                                                                              \
	EXPORT_AS(redirect_##name, name)

typedef int entry_filter(const struct dirent *), entry_order(const struct dirent **, const struct dirent **);
typedef int entry_filter64(const struct dirent64 *), entry_order64(const struct dirent64 **, const struct dirent64 **);

REDIRECT(int, access, (const char *path, int mode), (used, mode));
REDIRECT(int, eaccess, (const char *path, int mode), (used, mode));
REDIRECT(int, faccessat, (int folder, const char *path, int mode, int flags), (folder, used, mode, flags));
REDIRECT(ssize_t, readlink, (const char *path, char *out, size_t size), (used, out, size));
REDIRECT(int, chdir, (const char *path), (used));
REDIRECT(DIR *, opendir, (const char *path), (used));
REDIRECT(int, scandir, (const char *path, struct dirent ***out, entry_filter *filter, entry_order *order),
         (used, out, filter, order));
REDIRECT(int, scandir64, (const char *path, struct dirent64 ***out, entry_filter64 *filter, entry_order64 *order),
         (used, out, filter, order));
REDIRECT(ssize_t, getxattr, (const char *path, const char *name, void *out, size_t size), (used, name, out, size));
REDIRECT(ssize_t, lgetxattr, (const char *path, const char *name, void *out, size_t size), (used, name, out, size));
REDIRECT(int, statx, (int folder, const char *path, int flags, unsigned mask, struct statx *out),
         (folder, used, flags, mask, out));
#if __GLIBC_PREREQ(2, 33)
REDIRECT(int, stat, (const char *path, struct stat *out), (used, out));
REDIRECT(int, stat64, (const char *path, struct stat64 *out), (used, out));
REDIRECT(int, lstat, (const char *path, struct stat *out), (used, out));
REDIRECT(int, lstat64, (const char *path, struct stat64 *out), (used, out));
REDIRECT(int, fstatat, (int folder, const char *path, struct stat *out, int flags), (folder, used, out, flags));
REDIRECT(int, fstatat64, (int folder, const char *path, struct stat64 *out, int flags), (folder, used, out, flags));
#endif

/* Programs that were built before glibc 2.33 call these instead. A later glibc hides them from dlsym. */
static int old_stat_at(int version, int folder, const char *path, struct stat *out, int flags)
{
	const char *used = USED(path);
	(void)version; /* a 64-bit processor has only the kernel's layout */
	return (int)syscall(SYS_newfstatat, folder, used, out, flags);
}

static int old_stat(int version, const char *path, struct stat *out)
{
	return old_stat_at(version, AT_FDCWD, path, out, 0);
}

static int old_lstat(int version, const char *path, struct stat *out)
{
	return old_stat_at(version, AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
}
EXPORT_AS(old_stat_at, __fxstatat);
EXPORT_AS(old_stat_at, __fxstatat64);
EXPORT_AS(old_stat, __xstat);
EXPORT_AS(old_stat, __xstat64);
EXPORT_AS(old_lstat, __lxstat);
EXPORT_AS(old_lstat, __lxstat64);

/* A mode is passed on whether or not there is one, as the preload does. */
#define OPEN(name, parameters, arguments)                                                                              \
	DECLARE_NEXT(name)                                                                                             \
	static int redirect_##name parameters                                                                          \
	{                                                                                                              \
		va_list rest;                                                                                          \
		va_start(rest, flags);                                                                                 \
		const mode_t mode = va_arg(rest, mode_t);                                                              \
		va_end(rest);                                                                                          \
		const char *used = USED(path);                                                                         \
		return device_file_refuses(path, flags) ? -1                                                           \
		                                        : device_file_opened(next_##name() arguments, path, flags);    \
	}                                                                                                              \
	EXPORT_AS(redirect_##name, name)

// NOLINTEND(bugprone-macro-parentheses)

/* What _FORTIFY_SOURCE turns open into. These take no mode. */
int __open_2(const char *path, int flags, ...);
int __open64_2(const char *path, int flags, ...);

OPEN(open, (const char *path, int flags, ...), (used, flags, mode));
OPEN(open64, (const char *path, int flags, ...), (used, flags, mode));
OPEN(__open_2, (const char *path, int flags, ...), (used, flags, mode));
OPEN(__open64_2, (const char *path, int flags, ...), (used, flags, mode));
OPEN(openat, (int folder, const char *path, int flags, ...), (folder, used, flags, mode));
OPEN(openat64, (int folder, const char *path, int flags, ...), (folder, used, flags, mode));

static FILE *open_stream(FILE *(*next)(const char *, const char *), const char *path, const char *mode)
{
	const int flags = mode[0] == 'r' && !strchr(mode, '+') ? O_RDONLY : O_RDWR;
	const char *used = USED(path);
	FILE *stream = device_file_refuses(path, flags) ? NULL : next(used, mode);
	if (stream)
		device_file_opened(fileno(stream), path, flags);
	return stream;
}

#define OPEN_STREAM(name)                                                                                              \
	DECLARE_NEXT(name)                                                                                             \
	static FILE *redirect_##name(const char *path, const char *mode)                                               \
	{                                                                                                              \
		return open_stream(next_##name(), path, mode);                                                         \
	}                                                                                                              \
	EXPORT_AS(redirect_##name, name)

OPEN_STREAM(fopen);
OPEN_STREAM(fopen64);
