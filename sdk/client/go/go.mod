module lockgate

go 1.24
