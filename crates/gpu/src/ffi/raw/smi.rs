//! ROCm SMI and NVML.

use std::ffi::{c_char, c_int, c_uint};

use super::Status;
use crate::GpuError;

handles! {
    NvmlDevice = [_, nvmlDevice_t];
}

constants! {
    OWN_LOCKS: u64 = [RSMI_INIT_FLAG_THRAD_ONLY_MUTEX = 0x400000000000000, _];
    COMPUTE_CLOCK = [RSMI_CLK_TYPE_SYS = 0, NVML_CLOCK_SM = 1];
    DIE_SENSOR = [RSMI_TEMP_TYPE_JUNCTION = 1, NVML_TEMPERATURE_GPU = 0];
    TEMPERATURE_NOW = [RSMI_TEMP_CURRENT = 0, _];
    TEMPERATURE_CRITICAL = [RSMI_TEMP_CRITICAL = 5, _];
    DEVICE_MEMORY = [RSMI_MEM_TYPE_VRAM = 0, _];
    POWER_CAP = [_, nvmlClocksThrottleReasonSwPowerCap = 0x4];
    POWER_BRAKE = [_, nvmlClocksThrottleReasonHwPowerBrakeSlowdown = 0x80];
    SOFTWARE_THERMAL = [_, nvmlClocksThrottleReasonSwThermalSlowdown = 0x20];
    HARDWARE_THERMAL = [_, nvmlClocksThrottleReasonHwThermalSlowdown = 0x40];
    PEER_NVLINK = [_, NVML_P2P_CAPS_INDEX_NVLINK = 2];
    PEER_OK = [_, NVML_P2P_STATUS_OK = 0];
}

#[derive(Default)]
#[repr(C)]
pub struct rsmi_version_t {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
    pub build: usize,
}

#[repr(C)]
pub struct rsmi_frequencies_t {
    pub has_deep_sleep: u8,
    pub num_supported: u32,
    pub current: u32,
    pub frequency: [u64; 33],
}

#[derive(Default)]
#[repr(C)]
pub struct nvmlUtilization_t {
    pub gpu: c_uint,
    pub memory: c_uint,
}

#[derive(Default)]
#[repr(C)]
pub struct nvmlMemory_t {
    pub total: u64,
    pub free: u64,
    pub used: u64,
}

functions! {
    Smi {
        fn rsmi_init(flags: u64) -> Status = [rsmi_init, _];
        fn rsmi_version(version: *mut rsmi_version_t) -> Status = [rsmi_version_get, _];
        fn rsmi_count(count: *mut u32) -> Status = [rsmi_num_monitor_devices, _];
        fn rsmi_pci_id(device: u32, id: *mut u64) -> Status = [rsmi_dev_pci_id_get, _];
        fn rsmi_clocks(device: u32, clock: c_int, hertz: *mut rsmi_frequencies_t) -> Status
            = [rsmi_dev_gpu_clk_freq_get, _];
        fn rsmi_power(device: u32, microwatts: *mut u64, kind: *mut c_int) -> Status = [rsmi_dev_power_get, _];
        fn rsmi_power_cap(device: u32, sensor: u32, microwatts: *mut u64) -> Status = [rsmi_dev_power_cap_get, _];
        fn rsmi_temperature(device: u32, sensor: u32, metric: c_int, millidegrees: *mut i64) -> Status
            = [rsmi_dev_temp_metric_get, _];
        fn rsmi_busy(device: u32, percent: *mut u32) -> Status = [rsmi_dev_busy_percent_get, _];
        fn rsmi_memory_used(device: u32, kind: c_int, bytes: *mut u64) -> Status = [rsmi_dev_memory_usage_get, _];
        fn nvml_init() -> Status = [_, nvmlInit_v2];
        fn nvml_driver_version(text: *mut c_char, length: c_uint) -> Status = [_, nvmlSystemGetDriverVersion];
        fn nvml_device(pci_address: *const c_char, device: *mut NvmlDevice) -> Status
            = [_, nvmlDeviceGetHandleByPciBusId_v2];
        fn nvml_clock(device: NvmlDevice, clock: c_int, megahertz: *mut c_uint) -> Status = [_, nvmlDeviceGetClockInfo];
        fn nvml_power(device: NvmlDevice, milliwatts: *mut c_uint) -> Status = [_, nvmlDeviceGetPowerUsage];
        fn nvml_power_cap(device: NvmlDevice, milliwatts: *mut c_uint) -> Status = [_, nvmlDeviceGetEnforcedPowerLimit];
        fn nvml_temperature(device: NvmlDevice, sensor: c_int, degrees: *mut c_uint) -> Status
            = [_, nvmlDeviceGetTemperature];
        fn nvml_busy(device: NvmlDevice, percent: *mut nvmlUtilization_t) -> Status = [_, nvmlDeviceGetUtilizationRates];
        fn nvml_memory(device: NvmlDevice, bytes: *mut nvmlMemory_t) -> Status = [_, nvmlDeviceGetMemoryInfo];
        fn nvml_throttling(device: NvmlDevice, reasons: *mut u64) -> Status
            = [_, nvmlDeviceGetCurrentClocksThrottleReasons];
        fn nvml_peer_status(device: NvmlDevice, peer: NvmlDevice, capability: c_int, status: *mut c_int) -> Status
            = [_, nvmlDeviceGetP2PStatus];
    }
}

impl Smi {
    fn failure(&self, symbol: &str, code: c_int) -> GpuError {
        GpuError::Unsupported(format!("{symbol} returned status {code}"))
    }
}
