/* What the host's network interfaces say about a device. */
#pragma once

#include <ifaddrs.h>

#include "faces/cci/devices/device.h"

/* Of this family, or with AF_UNSPEC of either. */
bool interface_address(const struct ifaddrs *interface, int family, char out[INET6_ADDRSTRLEN]);
/* Fills in whether the device is up, its address, rate, PCI slot and info. */
void interface_describe(struct device *device, const struct ifaddrs *interfaces);
