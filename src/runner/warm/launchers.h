/* The two things that the guest's executable does in mode "warm". Each returns an exit status. */
#pragma once

/* Starts a template and keeps it for as long as the caller holds the stream. */
int warm_launch_template(int object_fd);

/* Runs a native sandbox whose command is a fork of the template. */
int warm_launch_job(int template_fd, const int *namespace_fds);
