/* The C ABI of the capture core. The core knows neither torch nor Python: the shim (capture/torch) is built
 * for one torch and feeds it operators, and a front end (Python, or stepscope/capture.h) feeds it modules,
 * optimizers and phases. No function throws or waits for I/O, and all do nothing while nothing records. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SS_API __attribute__((visibility("default")))

typedef struct ss_tensor ss_tensor;   /* c10::TensorImpl */
typedef struct ss_storage ss_storage; /* c10::StorageImpl */

enum { SS_UNDEFINED, SS_STRIDED, SS_SPARSE, SS_MKLDNN, SS_NESTED };    /* ss_tensor_view.layout */
enum { SS_NOT_FLOAT, SS_F16, SS_BF16, SS_F32, SS_F64 };                /* ss_tensor_view.float_type */
enum { SS_OPERATOR, SS_BACKWARD_WRAPPER, SS_BACKWARD_NODE, SS_RANGE }; /* ss_operator.kind */
enum { SS_THREW = 1, SS_MADE_BACKWARD_NODE = 8 };                      /* Bits of an operator's outcome. */
enum { SS_PARAMETER, SS_BUFFER, SS_OPTIMIZED, SS_LEAF };               /* ss_slot.role */

/* A tensor's metadata, borrowed: valid until the tensor is next changed. All zero for an undefined one. */
typedef struct ss_tensor_view {
  ss_storage* storage;         /* Null without one. */
  const void* storage_address; /* Of its bytes, on any device. */
  uint64_t storage_bytes;
  const void* data;       /* The first element, if the values can be read from host memory. */
  const int64_t* sizes;   /* Null for a nested or symbolic shape. */
  const int64_t* strides; /* Null unless strided. */
  int64_t offset;
  int64_t element_count;
  uint16_t dimensions;
  uint16_t position; /* Among an operator's arguments or results. */
  uint8_t layout;
  uint8_t dtype;
  uint8_t float_type;
  int8_t device_type;
  int8_t device_index;
  bool dense; /* Its elements fill one block of memory, in any order. */
  bool in_list;
} ss_tensor_view;

typedef void (*ss_visit_tensor)(void* context, const ss_tensor* tensor);

typedef struct ss_device_values ss_device_values; /* See abi_values.h. */

/* What the shim does for the core. None of these dispatches an operator or touches a device. */
typedef struct ss_torch {
  const char* version;
  void (*observe_operators)(bool on);
  void (*describe)(const ss_tensor* tensor, ss_tensor_view* view);
  const ss_tensor* (*gradient)(const ss_tensor* tensor); /* Null for None. */
  bool (*requires_grad)(const ss_tensor* tensor);
  uint32_t (*write_count)(const ss_tensor* tensor);
  bool (*describe_sparse)(const ss_tensor* tensor, ss_tensor_view* indices, ss_tensor_view* values);
  void (*visit_leaves)(const ss_tensor* root, ss_visit_tensor visit, void* context);
  bool (*in_backward)(void); /* On this thread, which may be one of the engine's own. */
  bool (*is_tracing)(void);  /* A compiler is running this thread's code on fake tensors. */
  /* A weak reference, which keeps the address from being reused but frees the bytes. */
  void (*retain_storage)(ss_storage* storage);
  void (*release_storage)(ss_storage* storage);
  bool (*storage_expired)(ss_storage* storage);
  const char* (*dtype_name)(uint8_t dtype);
  const char* (*device_name)(int8_t device_type);
  const ss_device_values* device_values; /* The exception: these do. */
  void (*observe_allocations)(bool on);  /* Blocks given out while it was on are still seen freed. */
} ss_torch;

/* A place where a module or an optimizer holds a tensor. */
typedef struct ss_slot {
  const void* handle; /* The user's object, which outlives changes of storage. */
  const ss_tensor* tensor;
  const char* name; /* In a module. */
  uint32_t owner;   /* A module or an optimizer. */
  uint32_t group;   /* In an optimizer. */
  uint8_t role;
} ss_slot;

/* What a front end does for the core. */
typedef struct ss_front_end {
  void* context;
  /* Called within the front end's own calls. The slots must stay valid until that call returns. */
  const ss_slot* (*list_slots)(void* context, size_t* count);
  /* Optional. The user's current line from ss_intern(), or 0. Called from any thread, holding no lock. */
  uint32_t (*source_line)(void);
} ss_front_end;

/* ---- Starting and stopping ---- */

/* Under `stepscope run`, its own settings take the place of all but `torch` and `front_end`. */
typedef struct ss_options {
  const char* capture_path; /* Must not exist. Null or empty for a new name in the working folder. */
  const char* address;      /* Null or empty for a private one. */
  bool detail_all;
  const ss_torch* torch;
  ss_front_end front_end;
  bool watch_nan;
  const char* snapshot_patterns; /* One a line, or null. */
  int64_t snapshot_every;        /* In steps; 0 for the default. */
  const char* max_size;          /* "500MB". Null or empty for the default. */
} ss_options;

/* Returns null, or why it did not start. Returned strings last until the next recording starts. */
SS_API const char* ss_start(const ss_options* options);
SS_API void ss_stop(void);
SS_API uint64_t ss_recording(void); /* A number that differs for each recording; 0 while there is none. */
/* While paused, steps are counted and nothing is recorded. A front end then need only report backward passes,
 * optimizers and steps. Both take effect at once. */
SS_API void ss_pause(void);
SS_API void ss_resume(void);
SS_API bool ss_paused(void);
SS_API void ss_limit_reached(const char* what, uint64_t most, const char* outcome); /* Noted once for each. */
SS_API void ss_note_interrupt(void); /* Before ss_stop(), if Ctrl-C is why. */
SS_API const char* ss_capture_path(void);
SS_API const char* ss_address(void);
SS_API void ss_set_rank(int32_t rank);
SS_API void ss_set_loader_worker(void);
SS_API size_t ss_id_table_size(void);     /* Storages, tensors and allocations whose IDs are being kept. */
SS_API void ss_warn(const char* message); /* To stderr, once for each text. */

/* ---- Operators and allocations: from any thread ---- */

typedef struct ss_name {
  uint32_t name;
  uint32_t schema;
  bool scan_outputs; /* False where they are views or uninitialised. */
} ss_name;

typedef struct ss_operator {
  ss_name name;
  uint8_t kind;
  int64_t sequence;        /* Autograd's number, or -1. */
  uint64_t forward_thread; /* Torch's number of the thread on which `sequence` was drawn. */
  const ss_tensor* leaf;   /* What an AccumulateGrad accumulates into. */
  const ss_tensor_view* inputs;
  size_t input_count;
  uint32_t true_arguments; /* Bit n: argument n is the Boolean true. */
  bool is_async;           /* It may end on another thread. */
} ss_operator;

typedef struct ss_span {
  uint64_t recording; /* 0 if the span is not being recorded. */
  uint64_t id;
  int64_t begin_ns;
  uint8_t kind;
  bool scan_outputs;
  bool correlated; /* The GPU was told of it. */
} ss_span;

SS_API uint32_t ss_intern(const char* text);
/* If this thread has not seen the name, returns false, and ss_define_name() must follow. */
SS_API bool ss_find_name(const char* name, const char* overload, ss_name* found);
SS_API ss_name ss_define_name(const char* name, const char* overload, const char* schema);
SS_API ss_span ss_operator_begin(const ss_operator* begun);
SS_API void ss_operator_end(ss_span span, const ss_tensor_view* outputs, size_t output_count,
                            uint8_t outcome);
/* Torch does not report the outputs of an autograd.Function, so a front end that can see them brackets the
 * call with these, and the operator of that name ends with the second. */
SS_API void ss_function_begin(const char* name);
SS_API void ss_function_end(const ss_tensor* const* outputs, size_t output_count, bool threw);
SS_API void ss_allocated(const void* address, size_t bytes);
SS_API void ss_freeing(const void* address);

/* ---- Modules, optimizers and steps: from the front end ---- */

/* Pass id 0 for a new module. Returns its id. */
SS_API uint32_t ss_define_module(uint32_t id, uint32_t parent, const char* model, const char* path,
                                 const char* class_name);
/* `replaced`: taken out of a model that lives on, rather than freed with it. */
SS_API void ss_retire_module(uint32_t id, bool replaced);
SS_API uint32_t ss_define_optimizer(uint32_t id, const char* class_name, const char* name);
SS_API void ss_retire_optimizer(uint32_t id);
SS_API void ss_slots_changed(void); /* Asks for list_slots() now. */

SS_API ss_span ss_module_begin(uint32_t module);
SS_API void ss_module_end(ss_span span, bool threw);
SS_API void ss_module_output(ss_span span, uint32_t module, const ss_tensor* output); /* After its end. */

/* Each `begin` below says whether it began a phase. Only then is its `end` called. */
SS_API bool ss_data_begin(void);
SS_API void ss_data_end(void);
SS_API bool ss_forward_begin(uint32_t module);
SS_API void ss_forward_end(void);

typedef struct ss_backward {
  const ss_tensor* const* roots; /* Alive until the end. */
  size_t root_count;
  bool accumulates; /* Into parameters; false for autograd.grad(). */
} ss_backward;

SS_API bool ss_backward_begin(const ss_backward* backward);
SS_API void ss_backward_end(bool threw);

typedef struct ss_optimizer_step {
  uint32_t optimizer;
  bool has_closure;
  const ss_slot* slots; /* Optional: the optimizer's own, which spares listing all of them. */
  size_t slot_count;
  /* Optional; GradScaler leaves them to a fused optimizer. What the gradients are still multiplied by, and
   * whether the step will be skipped. */
  const ss_tensor* loss_scale;
  const ss_tensor* found_non_finite;
} ss_optimizer_step;

SS_API bool ss_optimizer_begin(const ss_optimizer_step* step);
SS_API void ss_optimizer_end(void);
SS_API bool ss_detailed(void);
SS_API bool ss_wants_optimizer_state(void);
SS_API void ss_optimizer_state(uint32_t optimizer, const void* parameter_handle, const char* name,
                               const ss_tensor* tensor);
SS_API void ss_hyperparameter(uint32_t optimizer, uint32_t group, const char* name, const char* json);

/* GradScaler. */
SS_API void ss_loss_scaled(const ss_tensor* scale, const ss_tensor* scaled);
SS_API void ss_unscaled(uint32_t optimizer, bool found_non_finite); /* False too if only a device knows. */
SS_API void ss_optimizer_skipped(uint32_t optimizer);

/* Just before these gradients are clipped. `norm` is their L2 norm, or null. */
SS_API void ss_clipping(const ss_tensor* const* gradients, size_t count, const ss_tensor* norm);

SS_API void ss_zero_grad(void);
SS_API void ss_step(void);
SS_API void ss_log(const char* name, double value);
/* The value of a floating tensor of one element in host memory. */
SS_API bool ss_read_scalar(const ss_tensor* tensor, double* value);

#ifdef __cplusplus
}
#endif
