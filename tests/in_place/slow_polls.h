/* A look inside an endpoint, for leases.c: nothing that a program can see tells which path a poll took. */
#pragma once

#include <shunt.h>

/* How many polls of the endpoint have taken the slow path. */
unsigned slow_polls_of(const shunt_endpoint *endpoint);
