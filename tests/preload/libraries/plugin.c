/* A plug-in, for a program to load in any of the ways that the loader offers. */
#include <dlfcn.h>
#include <sys/socket.h>
#include <unistd.h>

ssize_t plugin_write(int fd, const void *bytes, size_t size)
{
	return write(fd, bytes, size);
}

/* The loader keeps this address in a page that it then makes read-only. */
void *plugin_address_of_send(void)
{
	return (void *)send;
}

/* The volatile prevents a tail call, so that this library is dlsym's caller. */
void *plugin_look_up(void *handle, const char *name)
{
	void *volatile found = dlsym(handle, name);
	return found;
}
