// PoCL's CPU device, passed off as another card. It stands in for the OpenCL loader, which it is
// linked to, and replaces only the calls below. `.ci/on-profile` builds it once for each profile.
//
// It keeps to the limits that it declares. It says nothing of a real card's compiler or speed.

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct card {
    const char *name;
    // Without these, only the name and the type differ from PoCL's.
    const char *extensions;
    cl_uint compute_units;
    size_t group_limit;
    cl_ulong local_bytes, memory_bytes, allocation_limit;
    cl_bool unified_memory;
    cl_uint capability_major;
    // Any of these may be left out.
    cl_ulong ticks_in_125_ns;
    size_t longest_source;
};

static const struct card apple = {
    .name = "Simulated Apple-like GPU",
    .extensions = "cl_khr_byte_addressable_store",
    .compute_units = 32,
    .group_limit = 256,
    .local_bytes = 32 << 10,
    .memory_bytes = 4ull << 30,
    .allocation_limit = 1 << 30,
    .unified_memory = CL_TRUE,
    .ticks_in_125_ns = 3,
    .longest_source = 250000,
};

static const struct card kepler = {
    .name = "Simulated Kepler-like GPU",
    .extensions = "cl_khr_byte_addressable_store cl_khr_fp64 cl_nv_device_attribute_query",
    .compute_units = 7,
    .group_limit = 1024,
    .local_bytes = 48 << 10,
    .memory_bytes = 4ull << 30,
    .allocation_limit = 1 << 30,
    .unified_memory = CL_FALSE,
    .capability_major = 3,
};

static const struct card twins = {.name = "Simulated twin GPU"};

static const struct card *const card = &PROFILE;

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static cl_int answer(const void *bytes, size_t length, size_t room, void *to, size_t *written) {
    if (to && room < length) return CL_INVALID_VALUE;
    if (to) memcpy(to, bytes, length);
    if (written) *written = length;
    return CL_SUCCESS;
}

#define ANSWER(type, ...) answer((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), room, to, written)
#define SAY(text) answer(text, strlen(text) + 1, room, to, written)

static void *refuse(cl_int error, cl_int *status) {
    if (status) *status = error;
    return NULL;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *to, size_t *written) {
    if (what == CL_DEVICE_NAME) return SAY(card->name);
    if (what == CL_DEVICE_TYPE) return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    switch (card->extensions ? what : 0) {
    case CL_DEVICE_EXTENSIONS: return SAY(card->extensions);
    case CL_DEVICE_MAX_COMPUTE_UNITS: return ANSWER(cl_uint, card->compute_units);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return ANSWER(size_t, card->group_limit);
    case CL_DEVICE_LOCAL_MEM_TYPE: return ANSWER(cl_device_local_mem_type, CL_LOCAL);
    case CL_DEVICE_LOCAL_MEM_SIZE: return ANSWER(cl_ulong, card->local_bytes);
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT: return ANSWER(cl_uint, 1);
    case CL_DEVICE_GLOBAL_MEM_SIZE: return ANSWER(cl_ulong, card->memory_bytes);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return ANSWER(cl_ulong, card->allocation_limit);
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return ANSWER(cl_bool, card->unified_memory);
    case CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: return ANSWER(cl_uint, card->capability_major);
    case CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV: return ANSWER(cl_uint, 0);
    case CL_DEVICE_WARP_SIZE_NV: return ANSWER(cl_uint, 32);
    default: return REAL(clGetDeviceInfo)(device, what, room, to, written);
    }
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *status) {
    if (card->extensions && bytes > card->allocation_limit) return refuse(CL_INVALID_BUFFER_SIZE, status);
    return REAL(clCreateBuffer)(context, flags, bytes, host, status);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                     const size_t *lengths, cl_int *status) {
    static const char wide[] = "cl_khr_fp64 : enable";
    for (cl_uint nth = 0; nth < count && card->extensions && !strstr(card->extensions, "fp64"); nth++) {
        size_t length = lengths && lengths[nth] ? lengths[nth] : strlen(sources[nth]);
        if (memmem(sources[nth], length, wide, strlen(wide))) return refuse(CL_INVALID_VALUE, status);
    }
    return REAL(clCreateProgramWithSource)(context, count, sources, lengths, status);
}

// A large program builds, and is refused only here, as by Apple's driver. The variable
// LONGEST_SOURCE sets another limit.
cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status) {
    size_t length = 0;
    REAL(clGetProgramInfo)(program, CL_PROGRAM_SOURCE, 0, NULL, &length);
    const char *given = getenv("LONGEST_SOURCE");
    size_t longest = given ? strtoul(given, NULL, 10) : card->longest_source;
    if (longest && length > longest) return refuse(CL_INVALID_KERNEL, status);
    return REAL(clCreateKernel)(program, name, status);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset,
                              const size_t *items, const size_t *group, cl_uint waits,
                              const cl_event *awaited, cl_event *event) {
    if (card->extensions) {
        cl_device_id device;
        cl_ulong local_bytes = 0;
        REAL(clGetCommandQueueInfo)(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
        REAL(clGetKernelWorkGroupInfo)(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes,
                                       &local_bytes, NULL);
        if (local_bytes > card->local_bytes) return CL_OUT_OF_RESOURCES;
        if (group && group[0] > card->group_limit) return CL_INVALID_WORK_GROUP_SIZE;
    }
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, items, group, waits, awaited, event);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info what, size_t room, void *to, size_t *written) {
    cl_int status = REAL(clGetEventProfilingInfo)(event, what, room, to, written);
    if (status == CL_SUCCESS && to && card->ticks_in_125_ns)
        *(cl_ulong *)to = (unsigned __int128)*(cl_ulong *)to * card->ticks_in_125_ns / 125;
    return status;
}
