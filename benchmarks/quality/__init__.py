"""Search quality by dimensions and by bytes. Everything is fitted on train/ and scored on test/."""
