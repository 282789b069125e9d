// A user's C++ program, whose only header from shunt comes first and so must stand alone.
#include <shunt.h>

#include <cstdio>
#include <memory>

int main()
{
	shunt_endpoint *opened;
	if (shunt_open("shunt://127.0.0.1", &opened) != 0)
		return 1;
	std::unique_ptr<shunt_endpoint, decltype(&shunt_close)> endpoint(opened, shunt_close);
	shunt_access access{};
	if (shunt_allocate(opened, 1, SHUNT_READ | SHUNT_WRITE, &access.local) != 0)
		return 1;
	access.remote = shunt_handle_of(access.local);
	shunt_event *event;
	std::puts(shunt_uri(opened));
	return shunt_next(opened, &event, 0) == 0;
}
