# A thin front for CMake: `make` leaves ./TransferBench, a link into $(BUILD_DIR).
# `make GPU_TARGETS="gfx90a gfx942"` chooses the AMD architectures to build kernels for.

BUILD_DIR ?= build
CMAKE_FLAGS ?=

.PHONY: all clean

all:
	cmake -S . -B $(BUILD_DIR) $(if $(GPU_TARGETS),"-DGPU_TARGETS=$(GPU_TARGETS)") $(CMAKE_FLAGS)
	cmake --build $(BUILD_DIR) --parallel $(shell nproc)
	ln -sf $(BUILD_DIR)/TransferBench TransferBench

clean:
	$(RM) -r $(BUILD_DIR) TransferBench
