SOURCE ?= .

train: $(SOURCE)/train.f90
	gfortran $< -o $@ $(shell pkg-config --cflags --libs ftorch)
