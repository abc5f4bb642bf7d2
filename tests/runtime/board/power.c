/* Stands in for libdcmi and NVML: one card with id 3, and one GPU. Calls out of order fail. */
int has_mcu = 1;
static int dcmi_ready, nvml_ready, gpu;

int dcmi_init(void) { dcmi_ready = 1; return 0; }

int dcmi_get_card_list(int *count, int *list, int length) {
    if (!dcmi_ready || length < 1) return -8001;
    *count = 1;
    list[0] = 3;
    return 0;
}

int dcmi_get_device_power_info(int card, int chip, int *power) {
    *power = 128;
    return card == 3 && chip == 0 ? 0 : -8001;
}

int dcmi_mcu_get_power_info(int card, int *power) {
    *power = 163;
    return card != 3 ? -8001 : has_mcu ? 0 : -8255;
}

int nvmlInit_v2(void) { nvml_ready = 1; return 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    *handle = &gpu;
    return !nvml_ready ? 1 : index ? 2 : 0;
}

int nvmlDeviceGetPowerUsage(void *handle, unsigned *milliwatts) {
    *milliwatts = 71250;
    return handle == &gpu ? 0 : 2;
}
