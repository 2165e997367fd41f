// One stage as a kernel: each work-group does one group's share of the template's `work`.

__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void KERNEL(BUFFERS(restrict), const ulong size, const ulong first_group) {
    __local real4 shared[SHARED / 4] CACHE_LINE_ALIGNED;
    work(PASS, size, (index_t)first_group + get_group_id(0), (__local real *)shared);
}
