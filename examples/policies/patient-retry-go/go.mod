module patient-retry

go 1.22
