/* cci_info: lists the devices that a CCI program would find. */
#include <cci.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2, BITS_IN_MEGABIT = 1000000 };

static const char usage[] = "usage: cci_info [--verbose]\n"
			    "Lists CCI's devices, from the file that CCI_CONFIG names if it is set.\n"
			    "  -v, --verbose  adds each device's address, paths and settings\n";

static void print_device(size_t index, cci_device_t *device)
{
	printf("%2zu: %s (%s)", index, device->name, device->transport);
	if (device->pci.domain != UINT32_MAX)
		printf(" %04x:%02x:%02x.%x", device->pci.domain, device->pci.bus, device->pci.dev, device->pci.func);
	if (device->rate)
		printf(" %" PRIu64 " MBit/s", device->rate / BITS_IN_MEGABIT);
	printf(" MSS=%u%s%s\n", device->max_send_size, index ? "" : " (default)", device->up ? "" : " (not up)");
}

static void print_details(cci_device_t *device)
{
	printf("      %s\n", device->info);
	for (const char *const *setting = device->conf_argv; *setting; setting++)
		printf("      %s\n", *setting);
}

static void print_devices(cci_device_t *const *devices, int verbose)
{
	size_t count = 0;
	while (devices[count])
		count++;
	printf("Found %zu CCI devices%s\n", count, count ? ":" : ".");
	for (size_t i = 0; i < count; i++) {
		print_device(i, devices[i]);
		if (verbose)
			print_details(devices[i]);
	}
}

static int list_devices(int verbose)
{
	cci_device_t *const *devices;
	uint32_t capabilities;
	setenv("CCI_DEBUG", "warn", 0); /* to hear of the devices that are left out */
	int status = cci_init(CCI_ABI_VERSION, 0, &capabilities);
	if (status == CCI_SUCCESS)
		status = cci_get_devices(&devices);
	if (status != CCI_SUCCESS) {
		fprintf(stderr, "cci_info: cannot list the devices: %s\n", cci_strerror(NULL, (cci_status_t)status));
		return EXIT_FAILURE;
	}
	print_devices(devices, verbose);
	cci_finalize();
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int is_flag(const char *argument, const char *brief, const char *full)
{
	return strcmp(argument, brief) == 0 || strcmp(argument, full) == 0;
}

int main(int argc, char **argv)
{
	if (argc < 2 || (argc == 2 && is_flag(argv[1], "-v", "--verbose")))
		return list_devices(argc == 2);
	int wants_help = is_flag(argv[1], "-h", "--help");
	fputs(usage, wants_help ? stdout : stderr);
	return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
}
