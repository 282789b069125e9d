/* Parsing and formatting an endpoint's URI, shunt://HOST:PORT. */
#include <ctype.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "core/endpoint/endpoint.h"

#define SCHEME "shunt://"

static bool split(const char *text, char host[NI_MAXHOST], unsigned long *port)
{
	bool bracketed = *text == '[';
	size_t length = strcspn(text + bracketed, bracketed ? "]" : ":/");
	const char *rest = text + bracketed + length;
	if (length >= NI_MAXHOST || (bracketed && (length == 0 || *rest++ != ']')))
		return false;
	memcpy(host, text + bracketed, length);
	host[length] = '\0';
	*port = 0;
	if (*rest != ':')
		return *rest == '\0';
	char *end;
	*port = strtoul(rest + 1, &end, 10);
	return isdigit((unsigned char)rest[1]) && *end == '\0' && *port <= UINT16_MAX;
}

int uri_parse(const char *uri, bool to_listen, struct sockaddr_storage *address, socklen_t *size)
{
	char host[NI_MAXHOST], service[sizeof "65535"];
	unsigned long port;
	if (strncasecmp(uri, SCHEME, strlen(SCHEME)) != 0 || !split(uri + strlen(SCHEME), host, &port) ||
	    (!to_listen && (port == 0 || !*host)))
		return -EINVAL;
	snprintf(service, sizeof service, "%u", (uint16_t)port);
	const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	int error = getaddrinfo(*host ? host : "::", service, &hints, &found);
	if (error)
		return error == EAI_MEMORY ? -ENOMEM : -EHOSTUNREACH;
	/* Prefer a name's IPv4 address, so that both ends pick the same one. */
	const struct addrinfo *chosen = found;
	while (chosen->ai_family != AF_INET && chosen->ai_next)
		chosen = chosen->ai_next;
	chosen = chosen->ai_family == AF_INET ? chosen : found;
	memcpy(address, chosen->ai_addr, *size = chosen->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

static struct in_addr outward_address(void)
{
	struct in_addr best = { htonl(INADDR_LOOPBACK) };
	struct ifaddrs *all;
	if (getifaddrs(&all) != 0)
		return best;
	for (const struct ifaddrs *one = all; one && best.s_addr == htonl(INADDR_LOOPBACK); one = one->ifa_next)
		if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET &&
		    (one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING)
			best = ((const struct sockaddr_in *)(const void *)one->ifa_addr)->sin_addr;
	freeifaddrs(all);
	return best;
}

void uri_of_socket(int fd, char out[URI_MAX])
{
	union ip_address address = ip_address_of_socket(fd);
	char text[ADDRESS_TEXT_MAX];
	if (ip_address_is_any(&address))
		address.v4 = (struct sockaddr_in){ .sin_family = AF_INET,
			                           .sin_port = address.v4.sin_port,
			                           .sin_addr = outward_address() };
	snprintf(out, URI_MAX, SCHEME "%s", address_text(&address.any, text));
}
