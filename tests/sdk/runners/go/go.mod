module runner

go 1.24

require lockgate v0.0.0

replace lockgate => ../../../../sdk/client/go
