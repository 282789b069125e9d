/* The calls that make a thread. Sharing in place, and blocking signals, are safe only in a program that has one. */
#include "faces/preload/face.h"

#include "core/in_place/api.h"
#include "core/plain/process/api.h"

static void before_thread(void)
{
	shunt_in_place_end_all();
	shunt_plain_making_thread();
}

INTERPOSE int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                             void *argument)
{
	before_thread();
	return NEXT(pthread_create)(thread, attributes, start, argument);
}

INTERPOSE int thrd_create(thrd_t *thread, thrd_start_t start, void *argument)
{
	before_thread();
	return NEXT(thrd_create)(thread, start, argument);
}
