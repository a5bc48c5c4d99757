/* The clock. These functions take the place of libc's for the plugin, so time moves only when the stub says so. */
#include "stub.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Atomic time_t now;
static __thread bool is_broken, is_bookkeeper;

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn = PTHREAD_COND_INITIALIZER;
static bool is_asleep;

void set_clock(time_t time)
{
	now = time;
}

/* Rust's standard library panics if the clock cannot be read. So a hook can be made to panic from outside. */
void break_clock_once(void)
{
	is_broken = true;
}

time_t time(time_t *copy)
{
	return copy ? *copy = now : now;
}

int clock_gettime(clockid_t clock, struct timespec *reading)
{
	if (is_broken) {
		is_broken = false;
		errno = EINVAL;
		return -1;
	}
	/* The bookkeeper paces itself by how long its work takes, which a busy machine must not sway. */
	if (clock != CLOCK_REALTIME && !is_bookkeeper)
		return syscall(SYS_clock_gettime, clock, reading);
	*reading = (struct timespec) { .tv_sec = clock == CLOCK_REALTIME ? now : 1 };
	return 0;
}

int nanosleep(const struct timespec *length, struct timespec *left)
{
	/* SQLite naps while another process has the ledger. A standby's rounds are as short. */
	if (!length->tv_sec && slurmctld_config.thread_id_save)
		return syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, length, left);
	if (!length->tv_sec && gettid() == getpid())
		return 0;
	is_bookkeeper = true;
	pthread_mutex_lock(&gate);
	is_asleep = true;
	pthread_cond_broadcast(&turn);
	while (is_asleep)
		pthread_cond_wait(&turn, &gate);
	pthread_mutex_unlock(&gate);
	return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *length, struct timespec *left)
{
	(void) clock, (void) flags;
	return nanosleep(length, left) ? errno : 0;
}

/* Wakes the bookkeeper, and waits until it sleeps again. */
void run_round(void)
{
	pthread_mutex_lock(&gate);
	while (!is_asleep)
		pthread_cond_wait(&turn, &gate);
	is_asleep = false;
	pthread_cond_broadcast(&turn);
	while (!is_asleep)
		pthread_cond_wait(&turn, &gate);
	pthread_mutex_unlock(&gate);
}
