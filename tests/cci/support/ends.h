/* Making and driving the two ends of a CCI connection. Every connection made here is checked to be on the path under
 * test. */
#pragma once

#include <cci/shunt.h>
#include <stdlib.h>
#include <string.h>

#include "support/suite.h"

#define assert_success(call) assert_status(call, CCI_SUCCESS)
#define assert_status(call, status)                                                                                    \
	assert_string_equal(cci_strerror(NULL, (cci_status_t)(call)), cci_strerror(NULL, (status)))

#define CASES_ON_RELIABLE(function) CASE_WITH(function, CCI_CONN_ATTR_RO), CASE_WITH(function, CCI_CONN_ATTR_RU)
#define CASES_ON_EVERY_ATTRIBUTE(function) CASES_ON_RELIABLE(function), CASE_WITH(function, CCI_CONN_ATTR_UU)

#define CONTEXT(number) ((void *)(uintptr_t)(number))

enum { URI_MAX = 256 };

struct end {
	cci_endpoint_t *endpoint;
	cci_connection_t *connection;
};

struct ends {
	struct end client, server;
};

struct uri {
	char text[URI_MAX];
};

/* Points CCI_CONFIG at this text. */
__attribute__((format(printf, 1, 2))) void configure(const char *format, ...);
/* Returns the result of cci_init. */
int try_init(void);
/* The name of a transport that allows the path under test, and shm. */
const char *test_transport(void);
/* Starts CCI with one device of that transport on the test host. */
void start_cci(void);
cci_device_t *device_at(size_t index);
/* Creates an endpoint on the default device. Starts CCI if nothing has. */
cci_endpoint_t *new_endpoint(void);
struct uri uri_of(cci_endpoint_t *endpoint);
void set_number(cci_opt_handle_t *handle, cci_opt_name_t name, uint32_t value);
uint32_t get_number(cci_opt_handle_t *handle, cci_opt_name_t name);

cci_event_t *await_any_event(cci_endpoint_t *endpoint);
/* The next event must be of this type. */
cci_event_t *await_event(cci_endpoint_t *endpoint, cci_event_type_t type);
/* Checks that no event comes for a moment. */
void expect_no_event(cci_endpoint_t *endpoint);
void expect_completion(struct end end, const void *context, cci_status_t status);
void expect_message(struct end end, const void *bytes, size_t size);
/* Gives the status of a connect that fails. */
cci_status_t await_failed_connect(cci_endpoint_t *endpoint, const void *context);

void start_connect(cci_endpoint_t *endpoint, const char *uri, cci_conn_attribute_t attribute);
struct end finish_connect(cci_endpoint_t *endpoint);
struct end accept_next(cci_endpoint_t *endpoint);
struct ends join_at(cci_endpoint_t *client, cci_endpoint_t *server, const char *uri, cci_conn_attribute_t attribute);
struct ends join_ends(cci_endpoint_t *client, cci_endpoint_t *server, cci_conn_attribute_t attribute);
struct ends open_ends(cci_conn_attribute_t attribute);
/* Checks that a message passes in each direction. */
void expect_ends_working(struct ends ends);

/* A connection to a child process, which accepts it and then never calls the library. Make it before any other. */
struct end connect_to_idle_child(cci_conn_attribute_t attribute, pid_t *pid);
