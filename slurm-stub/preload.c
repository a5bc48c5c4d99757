/* For LD_PRELOAD: gives the command the stub's time, from STUB_TIME. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *reading)
{
	if (clock != CLOCK_REALTIME)
		return syscall(SYS_clock_gettime, clock, reading);
	*reading = (struct timespec) { .tv_sec = atoll(getenv("STUB_TIME")) };
	return 0;
}
