/* probe ADDRESS NAME: runs one probe. ADDRESS is an IP address of this host. */
#include <stdio.h>
#include <sys/wait.h>

#include "probes.h"

int main(int argc, char **argv)
{
	const struct conformance_case *const tables[] = { promise_probes, feature_probes, misuse_probes,
		                                          lifetime_probes, NULL };
	for (size_t i = 0; argc == 3 && set_host_address(argv[1]) && tables[i]; i++)
		for (const struct conformance_case *one = tables[i]; one->name; one++) {
			int status = 0;
			if (strcmp(argv[2], one->name) != 0)
				continue;
			one->run(one->variant);
			if (child > 0)
				waitpid(child, &status, 0);
			return status != 0;
		}
	fputs("usage: probe ADDRESS NAME\n", stderr);
	return 2;
}
