/* Prints LD_PRELOAD and the kernel's verdict on privilege, and exits with a status that nothing else would give. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

#ifdef MARK_AS_GO
__attribute__((used, section(".go.buildinfo"))) static const char mark[] = "\xff Go buildinf:";
#endif

enum { STATUS = 7 };

int main(void)
{
	const char *libraries = getenv("LD_PRELOAD");
	printf("secure=%lu preload=%s\n", getauxval(AT_SECURE), libraries ? libraries : "");
	return STATUS;
}
