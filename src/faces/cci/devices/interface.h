/* What the host's network interfaces say about a device. */
#pragma once

#include <ifaddrs.h>

#include "faces/cci/devices/device.h"

/* Writes the interface's address as text. Returns false unless it has a usable address of this family, where AF_UNSPEC
 * allows IPv4 and IPv6. */
bool interface_address(const struct ifaddrs *interface, int family, char out[INET6_ADDRSTRLEN]);
/* Fills in whether the device is up, its address, rate, PCI slot and info. */
void interface_describe(struct device *device, const struct ifaddrs *interfaces);
